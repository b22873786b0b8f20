//! Real sockets on a loop that the test turns itself, so that it decides what each turn finds.

use std::cell::{Cell, RefCell};
use std::io::Read as _;
use std::sync::LazyLock;
use std::{process, ptr};

use crate::hosts::*;
use crate::support::*;

#[derive(Clone, Copy)]
pub struct Stepped {
    pub workers: netreel_group,
}

/// An accepted channel and its client.
pub struct Connection {
    pub server: netreel_server,
    pub channel: netreel_channel,
    pub client: Peer,
}

impl Stepped {
    pub fn new() -> Self {
        Self { workers: group_with(sized!(netreel_group_options { embedded: 1 })) }
    }

    pub fn turn(self) {
        out!(netreel_loop_run_once(loop_of(self.workers, 0), 0)).unwrap();
    }

    /// Turns for as long as the loop asks to, so whatever is then undone would stay undone.
    pub fn run(self) {
        let fd = out!(netreel_loop_descriptor(loop_of(self.workers, 0))).unwrap();
        let mut asked = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        for _ in 0..10_000 {
            if c!(libc::poll(&mut asked, 1, 0)) == 0 {
                return;
            }
            self.turn();
        }
        panic!("the loop never fell asleep");
    }

    pub fn accept(self, recipe: netreel_pipeline) -> Connection {
        self.accept_with(recipe, options! {})
    }

    /// Over a Unix socket, on which bytes have arrived by the time that they are sent.
    pub fn accept_with(
        self,
        recipe: netreel_pipeline,
        options: netreel_channel_options,
    ) -> Connection {
        static MADE: LazyLock<Counter> = LazyLock::new(Counter::default);
        let address = format!("unix:@netreel-stepped-{}-{}", process::id(), MADE.add(1));
        let workers = self.workers;
        let options = netreel_channel_options { close_quiet_ns: PATIENCE_NS, ..options };
        let listen = sized!(netreel_listen_options { workers, channel: &options });
        let server = Server::listen(&address, recipe, listen).unwrap();
        let client = server.client();
        self.run();
        let channel = NEWEST.take().expect("no `host` or `inline` handler became active");
        // The group's shutdown would wait for one that is paused, or whose client a handler keeps.
        at_end(move || _ = netreel_channel_abort(channel));
        Connection { server: server.handle, channel, client }
    }
}

impl Connection {
    /// All that the client can read now.
    pub fn output(&self) -> Bytes {
        let mut data = Vec::new();
        self.client.0.set_nonblocking(true).unwrap();
        // It ends in an error unless the channel has closed.
        let _ = (&self.client.0).read_to_end(&mut data);
        self.client.0.set_nonblocking(false).unwrap();
        Bytes(data)
    }

    /// All that the client gets if it reads until the loop has no more.
    pub fn all_output(&self, on: Stepped) -> Bytes {
        let part = || {
            on.run();
            Some(self.output().0).filter(|part| !part.is_empty())
        };
        Bytes(std::iter::from_fn(part).flatten().collect())
    }
}

/// Ends both directions, whoever else has the socket.
pub fn hang_up(client: &Peer) {
    client.0.shutdown(std::net::Shutdown::Both).unwrap();
}

type Host = (Log<Event>, Box<dyn FnMut(&Record) -> Vec<u8>>);

thread_local! {
    // A greeter in the recipe would keep a batch host's frames off the short way.
    static NEWEST: Cell<Option<netreel_channel>> = const { Cell::new(None) };
    static HOSTS: [RefCell<Option<Host>>; 2] = Default::default();
}

/// Adds a handler called "inline", which logs and passes on all events but reads.
pub fn inline(
    front: netreel_pipeline,
    log: &Log<Event>,
    on_read: impl Fn(netreel_context, &[u8]) + Send + Sync + 'static,
) -> netreel_pipeline {
    let log = log.clone();
    let handler = Handler::inbound(move |ctx, event| match event {
        Event::Read(data) => on_read(ctx, data),
        _ => note(&log, ctx, event),
    });
    front.handler("inline", handler)
}

/// The host that reads its input in place.
pub const IN_PLACE: usize = 1;

/// Adds batch host 0 or 1, which does the same. `on_run` gets each run's frames and gives replies.
pub fn host<const NUMBER: usize>(
    front: netreel_pipeline,
    log: &Log<Event>,
    on_run: impl FnMut(&Record) -> Vec<u8> + 'static,
) -> netreel_pipeline {
    HOSTS.with(|hosts| hosts[NUMBER].replace(Some((log.clone(), Box::new(on_run)))));
    let user = ptr::null_mut();
    front.with("host", |to, name| match NUMBER {
        IN_PLACE => {
            c!(netreel_pipeline_add_batch_in_place(to, name, Some(on_batch_in_place), None, user))
        }
        _ => c!(netreel_pipeline_add_batch(to, name, Some(on_batch), None, user)),
    })
}

extern "C" fn on_batch(events: *const u8, len: usize, replies: *mut u8) -> usize {
    handle_all(0, || parse(events, len), replies)
}

extern "C" fn on_batch_in_place(
    events: *const u8,
    len: usize,
    input: *const u8,
    input_len: usize,
    replies: *mut u8,
) -> usize {
    handle_all(
        IN_PLACE,
        || parse_in_place(lent(events, len), Some(lent(input, input_len))),
        replies,
    )
}

fn handle_all(number: usize, records: impl FnOnce() -> Vec<Record>, replies: *mut u8) -> usize {
    let handle = |record: Record| {
        HOSTS.with(|hosts| {
            let mut host = hosts[number].borrow_mut();
            let (log, on_run) = host.as_mut().unwrap();
            let event = match record.kind {
                NETREEL_RECORD_FRAMES => return on_run(&record),
                NETREEL_RECORD_ACTIVE => Event::Active,
                NETREEL_RECORD_WRITABILITY => Event::Writable(record.value == 1),
                NETREEL_RECORD_INPUT_SHUTDOWN => Event::InputShutdown,
                NETREEL_RECORD_SHUTDOWN => Event::Shutdown,
                NETREEL_RECORD_USER_EVENT => Event::User(record.value, record.payloads[0].clone()),
                NETREEL_RECORD_ERROR => Event::Error(record.value),
                NETREEL_RECORD_INACTIVE => Event::Inactive(record.value),
                _ => return Vec::new(),
            };
            note(log, record.ctx, &event);
            // Replies go straight to the socket only from a context that has written before.
            if event == Event::Active { pack_writes(record.ctx, &[], false) } else { Vec::new() }
        })
    };
    let packed = || records().into_iter().flat_map(handle).collect::<Vec<_>>();
    answer(&Ledger::current().enter(packed), replies)
}

fn note(log: &Log<Event>, ctx: netreel_context, event: &Event) {
    if *event == Event::Active {
        NEWEST.set(Some(ctx.channel()));
    }
    log.push(event.clone());
    ctx.pass(event);
}

/// A `NETREEL_REPLY_WRITE` of all the messages joined, or a list of them.
pub fn pack_writes(ctx: netreel_context, messages: &[Bytes], as_list: bool) -> Vec<u8> {
    let mut body = if as_list { vec![0; 5] } else { Vec::new() };
    for message in messages {
        if as_list {
            body.push(b's');
            body.extend((message.len() as u32).to_le_bytes());
        }
        body.extend_from_slice(message);
    }
    let operation = if as_list { NETREEL_REPLY_WRITE_LIST } else { NETREEL_REPLY_WRITE };
    [reply(ctx, operation, body.len()), body].concat()
}

/// A line decoder called "lines".
pub fn lines_up_to(max_frame_bytes: u64, keep_delimiter: bool) -> netreel_pipeline {
    let keep_delimiter = keep_delimiter.into();
    let options = sized!(netreel_line_options { max_frame_bytes, keep_delimiter });
    recipe().with("lines", |to, name| c!(netreel_pipeline_add_line_decoder(to, name, &options)))
}
