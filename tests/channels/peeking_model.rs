//! Batching must not show: on a real socket, a host and an inline handler that follow one plan see
//! the same frames and events and send the same bytes, however input and runs are cut up.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use proptest::collection::vec;
use proptest::prelude::*;

use crate::fixtures::*;
use crate::hosts::*;
use crate::stepped::*;
use crate::support::{Event::*, *};

const LONGEST_LINE: u64 = 6000;

/// What a handler does after echoing a frame.
#[derive(Clone, Copy, Debug)]
enum Action {
    Nothing,
    Pause,
    /// To one of [`Player::decoders`].
    Swap(usize),
    Close,
}

/// How a host goes about a run.
#[derive(Clone, Copy, Debug)]
enum Manner {
    Joined,
    Listed,
    /// With a span for each frame, if the host reads in place.
    Spanned,
    /// With `netreel_write`.
    Direct,
    AtMost(usize),
    /// Between turns, as another thread would.
    Deferred,
}

#[derive(Clone, Debug)]
struct Case {
    input: Bytes,
    /// Each send's size, and how many turns follow it. The rest of the input goes in one.
    sends: Vec<(usize, usize)>,
    /// For the first frames. Later ones are only echoed.
    actions: Vec<Action>,
    manners: Vec<Manner>,
}

struct Player {
    actions: Vec<Action>,
    decoders: [netreel_pipeline; 3],
    log: Log<Event>,
    frames: Counter,
    paused: AtomicBool,
}

fn decoders() -> [netreel_pipeline; 3] {
    let options = sized!(netreel_line_options { max_frame_bytes: LONGEST_LINE });
    let delimited = |to, name| {
        c!(netreel_pipeline_add_delimiter_decoder(to, name, c"\r\n".as_ptr().cast(), 2, &options))
    };
    let fixed = |to, name| c!(netreel_pipeline_add_fixed_decoder(to, name, 7));
    // They share a name, so that each can replace any other.
    let lines = lines_up_to(LONGEST_LINE, false);
    [lines, recipe().with("lines", delimited), recipe().with("lines", fixed)]
}

impl Player {
    fn see(&self, frame: &[u8]) -> Action {
        assert!(!self.paused.load(SeqCst), "a frame came during a pause");
        self.log.push(Read(bytes(frame)));
        self.actions.get(self.frames.add(1) - 1).copied().unwrap_or(Action::Nothing)
    }

    fn act(&self, ctx: netreel_context, action: Action) {
        match action {
            Action::Nothing => {}
            Action::Pause => {
                self.paused.store(true, SeqCst);
                ok(netreel_channel_pause(ctx.channel()));
            }
            Action::Swap(to) => {
                ok(ctx.insert(NETREEL_PLACE_INSTEAD_OF, "lines", self.decoders[to]));
            }
            Action::Close => ok(netreel_close(ctx)),
        }
    }

    /// Returns the replies that are still to be applied.
    fn run(
        &self,
        &Record { ctx, ref payloads, ref offsets, .. }: &Record,
        manner: Manner,
    ) -> Vec<u8> {
        let most = if let Manner::AtMost(most) = manner { most } else { usize::MAX };
        let (mut echoes, mut taken, mut action) = (Vec::new(), 0, Action::Nothing);
        let (mut replies, mark) = (Vec::new(), |text| pack_writes(ctx, &[bytes(text)], false));
        for (frame, &offset) in payloads.iter().zip(offsets).take(most) {
            (action, taken) = (self.see(frame), taken + 1);
            match manner {
                Manner::Direct => ok(bracket(ctx, frame)),
                Manner::Spanned => {
                    replies.extend([mark("["), span(ctx, offset, frame.len()), mark("]")].concat())
                }
                _ => echoes.push(Bytes([b"[", &frame[..], b"]"].concat())),
            }
            if !matches!(action, Action::Nothing) {
                break;
            }
        }
        replies.extend(pack_writes(ctx, &echoes, matches!(manner, Manner::Listed)));
        if !matches!(action, Action::Nothing) {
            ok(reply_now(&std::mem::take(&mut replies)));
            self.act(ctx, action);
        }
        if taken < payloads.len() || matches!(manner, Manner::Deferred) {
            replies.extend(reply(ctx, NETREEL_REPLY_TAKE, taken));
        }
        replies
    }
}

/// What the handler saw, and what the client got.
fn play(case: &Case, host_number: Option<usize>) -> (Vec<Event>, Bytes) {
    let (on, log) = (Stepped::new(), Log::default());
    let player = Arc::new(Player {
        actions: case.actions.clone(),
        decoders: decoders(),
        log: log.clone(),
        frames: Counter::default(),
        paused: false.into(),
    });
    let deferred = Rc::new(RefCell::new(None));
    let (front, own, later) = (lines_up_to(LONGEST_LINE, false), player.clone(), deferred.clone());
    let mut manners = case.manners.clone().into_iter().cycle();
    let on_run = move |run: &Record| match manners.next().unwrap() {
        Manner::Deferred => {
            assert_eq!(later.replace(Some(run.clone())), None, "two runs were out at once");
            reply(run.ctx, NETREEL_REPLY_DEFER, 0)
        }
        Manner::Spanned if host_number != Some(IN_PLACE) => own.run(run, Manner::Joined),
        manner => own.run(run, manner),
    };
    let own = player.clone();
    let on_read = move |ctx, frame: &[u8]| {
        let action = own.see(frame);
        ok(bracket(ctx, frame));
        own.act(ctx, action);
    };
    let peer = on.accept(match host_number {
        Some(IN_PLACE) => host::<IN_PLACE>(front, &log, on_run),
        Some(_) => host::<0>(front, &log, on_run),
        None => inline(front, &log, on_read),
    });

    let mut output = Vec::new();
    // Does what the loop may be waiting for, and returns whether there was any such thing.
    let mut oblige = || {
        let (received, run) = (peer.output(), deferred.take());
        output.extend_from_slice(&received);
        let resumes = player.paused.swap(false, SeqCst);
        if resumes {
            // The channel may have closed meanwhile.
            netreel_channel_resume(peer.channel);
        }
        run.iter().for_each(|run| ok(reply_now(&player.run(run, Manner::Deferred))));
        resumes || run.is_some() || !received.is_empty()
    };
    let mut rest = &case.input[..];
    for &(size, turns) in case.sends.iter().chain([&(usize::MAX, 1)]) {
        peer.client.send(rest.split_off(..size.min(rest.len())).unwrap());
        if size % 7 == 0 {
            // Mail is opened between the read and the crossing, which sends the read the long way.
            netreel_channel_hold(peer.channel);
            netreel_channel_release(peer.channel);
        }
        (0..turns).for_each(|_| on.turn());
        if size % 3 > 0 {
            oblige();
        }
    }
    peer.client.end_output();
    on.run();
    while oblige() {
        on.run();
    }
    assert_eq!(netreel_channel_state(peer.channel), NETREEL_CHANNEL_GONE);
    // When the socket is full depends on how writes were joined.
    let events = notable(&log).into_iter().filter(|event| !matches!(event, Writable(_)));
    (events.collect(), Bytes(output))
}

fn cases() -> impl Strategy<Value = Case> {
    let length = prop_oneof![30 => 0..12usize, 6 => 55..140usize, 1 => 4085..6400usize];
    let line = (length, prop::sample::select(&["\n", "\r\n", "\r\n"][..]), 0..26u8).prop_map(
        |(length, ending, first)| {
            let letters = (0..length).map(|at| b'a' + ((at + usize::from(first)) % 26) as u8);
            letters.chain(ending.bytes()).collect::<Vec<_>>()
        },
    );
    let flood = (1020..1030usize).prop_map(|count| b"\r\n".repeat(count));
    let input = vec(prop_oneof![80 => line, 1 => flood], 0..40);
    let action = prop_oneof![
        60 => Just(Action::Nothing),
        6 => Just(Action::Pause),
        8 => (0..3usize).prop_map(Action::Swap),
        1 => Just(Action::Close),
    ];
    let manner = prop_oneof![
        6 => Just(Manner::Joined),
        6 => Just(Manner::Listed),
        6 => Just(Manner::Spanned),
        3 => Just(Manner::Direct),
        4 => (1..4usize).prop_map(Manner::AtMost),
        1 => Just(Manner::Deferred),
    ];
    let sends = vec((prop_oneof![3 => 1..30usize, 1 => 1..5000usize], 0..4usize), 0..30);
    (input, sends, vec(action, 0..40), vec(manner, 2..8)).prop_map(
        |(input, sends, actions, mut manners)| {
            // Some runs take all they can, or a flood would cost a turn for every few frames.
            manners.push(Manner::Listed);
            Case { input: Bytes(input.concat()), sends, actions, manners }
        },
    )
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_host_sees_and_sends_what_an_inline_handler_does(case in cases()) {
        let expected = scenario(|| play(&case, None));
        for number in [0, IN_PLACE] {
            prop_assert_eq!(&scenario(|| play(&case, Some(number))), &expected);
        }
    }
}
