//! Every call into JNI.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::OnceLock;

use jni_sys::{
    JNI_OK, JNI_VERSION_1_8, JNIEnv, JNINativeMethod, JavaVM, jclass, jmethodID, jobject, jvalue,
};

use crate::natives::{Failure, Method, Result};

/// A thread keeps a scratch buffer of up to this size between calls.
const KEPT_SCRATCH: usize = 256 << 10;

struct Jvm {
    vm: *mut JavaVM,
    /// `netreel.Native`. The reference is weak, so that its class loader can be collected.
    class: jclass,
    callback: jmethodID,
    raise: jmethodID,
    dispatch: jmethodID,
}

// SAFETY: JNI lets any thread use the VM, weak global references and method ids.
unsafe impl Send for Jvm {}
// SAFETY: as above.
unsafe impl Sync for Jvm {}

static JVM: OnceLock<Jvm> = OnceLock::new();

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The calling thread's JNI environment.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Env(*mut JNIEnv);

macro_rules! jni {
    ($env:expr, $function:ident $(, $argument:expr)*) => {
        // SAFETY: an `Env` comes from the JVM and cannot leave its thread. References are live
        // locals of the type that the registered signature names, and buffers are as long as said.
        unsafe { ((**$env.0).v1_2.$function)($env.0 $(, $argument)*) }
    };
}

/// # Safety
/// `vm` is the running JVM.
pub unsafe fn load(vm: *mut JavaVM, methods: impl Iterator<Item = Method>) -> Option<()> {
    // SAFETY: as above.
    let env = unsafe { attached(vm) }?;
    let class = env.find_class(c"netreel/Native")?;
    for method in methods {
        let (name, signature) =
            (CString::new(method.name).ok()?, CString::new(method.signature).ok()?);
        let entry = JNINativeMethod {
            name: name.as_ptr().cast_mut(),
            signature: signature.as_ptr().cast_mut(),
            fnPtr: method.function,
        };
        (jni!(env, RegisterNatives, class, &entry, 1) == JNI_OK).then_some(())?;
    }
    let found = |id: jmethodID| (!id.is_null()).then_some(id);
    let of_native = |name: &CStr, signature: &CStr| {
        found(jni!(env, GetStaticMethodID, class, name.as_ptr(), signature.as_ptr()))
    };
    let dispatcher = env.find_class(c"netreel/Dispatcher")?;
    let jvm = Jvm {
        vm,
        callback: of_native(c"callback", c"(Lnetreel/Dispatcher;JIJIILjava/lang/String;)J")?,
        raise: of_native(c"raise", c"(IILjava/lang/String;)V")?,
        dispatch: found(jni!(
            env,
            GetMethodID,
            dispatcher,
            c"dispatch".as_ptr(),
            c"(III)V".as_ptr()
        ))?,
        class: jni!(env, NewWeakGlobalRef, class),
    };
    JVM.set(jvm).ok()
}

/// # Safety
/// `vm` is the running JVM.
unsafe fn attached(vm: *mut JavaVM) -> Option<Env> {
    let mut env = ptr::null_mut();
    // SAFETY: as above.
    let status = unsafe { ((**vm).v1_2.GetEnv)(vm, &mut env, JNI_VERSION_1_8) };
    (status == JNI_OK).then_some(Env(env.cast()))
}

/// Loops run on the JVM's threads, but the resolver's may log or drop the last use of a recipe.
pub fn on_any_thread<R>(body: impl FnOnce(Env) -> Option<R>) -> Option<R> {
    let vm = JVM.get()?.vm;
    // SAFETY: `vm` came from `load`.
    if let Some(env) = unsafe { attached(vm) } {
        return body(env);
    }
    let mut env = ptr::null_mut();
    // SAFETY: as above.
    let status =
        unsafe { ((**vm).v1_4.AttachCurrentThreadAsDaemon)(vm, &mut env, ptr::null_mut()) };
    (status == JNI_OK).then_some(())?;
    let result = body(Env(env.cast()));
    // SAFETY: this call attached the thread, which has no Java frames.
    unsafe { ((**vm).v1_4.DetachCurrentThread)(vm) };
    result
}

/// What `Native.callback` is told.
#[derive(Default)]
pub struct Callback<'a> {
    pub token: i64,
    pub kind: i32,
    pub value: i64,
    pub status: i32,
    pub os_error: i32,
    pub text: Option<&'a CStr>,
}

impl Env {
    fn find_class(self, name: &CStr) -> Option<jclass> {
        let class = jni!(self, FindClass, name.as_ptr());
        (!class.is_null()).then_some(class)
    }

    #[inline]
    fn check(self) -> Result<()> {
        if jni!(self, ExceptionCheck) { Err(Failure::Thrown) } else { Ok(()) }
    }

    /// Java catches what it can, so this is for an exhausted stack or heap. It clears the error.
    fn survived(self) -> bool {
        self.check().inspect_err(|_| jni!(self, ExceptionDescribe)).is_ok()
    }

    /// A loop never returns to Java, so nothing else would free its local references.
    fn with_class<R>(self, body: impl FnOnce(&Jvm, jclass) -> Option<R>) -> Option<R> {
        let jvm = JVM.get()?;
        (jni!(self, PushLocalFrame, 4) == JNI_OK).then_some(())?;
        let class = jni!(self, NewLocalRef, jvm.class);
        let result = if class.is_null() { None } else { body(jvm, class) };
        jni!(self, PopLocalFrame, ptr::null_mut());
        result
    }

    /// Returns whether the dispatcher returned normally.
    #[inline]
    pub fn dispatch(self, dispatcher: jobject, kind: i32, values: [i32; 2]) -> bool {
        let Some(jvm) = JVM.get() else { return false };
        let arguments = [kind, values[0], values[1]].map(|i| jvalue { i });
        jni!(self, CallVoidMethodA, dispatcher, jvm.dispatch, arguments.as_ptr());
        self.survived()
    }

    pub fn call_back(self, dispatcher: jobject, call: &Callback<'_>) -> Option<i64> {
        let result = self.with_class(|jvm, class| {
            let text = call.text.map(|text| self.new_string(&text.to_string_lossy()));
            self.check().ok()?;
            let arguments = [
                jvalue { l: dispatcher },
                jvalue { j: call.token },
                jvalue { i: call.kind },
                jvalue { j: call.value },
                jvalue { i: call.status },
                jvalue { i: call.os_error },
                jvalue { l: text.unwrap_or(ptr::null_mut()) },
            ];
            Some(jni!(self, CallStaticLongMethodA, class, jvm.callback, arguments.as_ptr()))
        });
        if self.survived() { result } else { None }
    }

    /// Leaves an exception pending.
    pub fn throw(self, status: i32, os_error: i32, message: &str) {
        self.with_class(|jvm, class| {
            let arguments = [
                jvalue { i: status },
                jvalue { i: os_error },
                jvalue { l: self.new_string(message) },
            ];
            self.check().ok()?;
            jni!(self, CallStaticVoidMethodA, class, jvm.raise, arguments.as_ptr());
            self.check().ok()
        });
    }

    pub fn new_string(self, text: &str) -> jobject {
        let units: Vec<u16> = text.encode_utf16().collect();
        jni!(self, NewString, units.as_ptr(), units.len() as i32)
    }

    /// `string` is not null.
    pub fn string(self, string: jobject) -> Result<String> {
        let mut units = vec![0; jni!(self, GetStringLength, string) as usize];
        jni!(self, GetStringRegion, string, 0, units.len() as i32, units.as_mut_ptr());
        self.check().map(|()| String::from_utf16_lossy(&units))
    }

    pub fn new_longs(self, values: &[u64]) -> jobject {
        let array = jni!(self, NewLongArray, values.len() as i32);
        if !array.is_null() {
            jni!(self, SetLongArrayRegion, array, 0, values.len() as i32, values.as_ptr().cast());
        }
        array
    }

    /// `array` is not null.
    pub fn longs(self, array: jobject) -> Result<Vec<u64>> {
        let mut values = vec![0u64; self.length(array) as usize];
        jni!(self, GetLongArrayRegion, array, 0, values.len() as i32, values.as_mut_ptr().cast());
        self.check().map(|()| values)
    }

    /// `array` is not null.
    pub fn length(self, array: jobject) -> i32 {
        jni!(self, GetArrayLength, array)
    }

    /// `array` is not null.
    pub fn element(self, array: jobject, index: i32) -> Result<jobject> {
        let element = jni!(self, GetObjectArrayElement, array, index);
        self.check().map(|()| element)
    }

    pub fn new_bytes(self, bytes: &[u8]) -> jobject {
        let array = jni!(self, NewByteArray, bytes.len() as i32);
        if !array.is_null() {
            // It is as long as they are.
            let _ = self.fill(array, 0, bytes);
        }
        array
    }

    /// `array` is not null. The JVM checks the range.
    #[inline]
    pub fn fill(self, array: jobject, offset: usize, bytes: &[u8]) -> Result<()> {
        let (offset, length) = (offset as i32, bytes.len() as i32);
        jni!(self, SetByteArrayRegion, array, offset, length, bytes.as_ptr().cast());
        self.check()
    }

    /// Fills `into` from the start of `array`, which is not null. The JVM checks the range.
    #[inline]
    pub fn copy_out(self, array: jobject, into: &mut [u8]) -> Result<()> {
        jni!(self, GetByteArrayRegion, array, 0, into.len() as i32, into.as_mut_ptr().cast());
        self.check()
    }

    /// Lends a copy, because netreel may call back into Java, which a pinned array forbids.
    /// `array` is not null; the JVM checks the range.
    #[inline]
    pub fn with_bytes<R>(
        self,
        array: jobject,
        offset: i32,
        length: i32,
        body: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        let mut copy = SCRATCH.take();
        copy.clear();
        let count = usize::try_from(length).unwrap_or(0);
        copy.try_reserve(count)
            .map_err(|_| Failure::invalid("there is no memory for the message"))?;
        jni!(self, GetByteArrayRegion, array, offset, length, copy.as_mut_ptr().cast());
        self.check()?;
        // SAFETY: the JVM threw nothing, so it has written `count` bytes.
        unsafe { copy.set_len(count) };
        let result = body(&copy);
        if copy.capacity() <= KEPT_SCRATCH {
            SCRATCH.set(copy);
        }
        result
    }
}
