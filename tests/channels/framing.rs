//! The built-in decoders and prependers.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::fixtures::*;
use crate::support::{Event::*, *};

fn lines(options: netreel_line_options) -> netreel_pipeline {
    recipe().with("frames", |to, name| c!(netreel_pipeline_add_line_decoder(to, name, &options)))
}

fn delimited(delimiter: &[u8], options: netreel_line_options) -> netreel_pipeline {
    let (start, len) = (delimiter.as_ptr().cast(), delimiter.len());
    recipe().with("frames", |to, name| {
        c!(netreel_pipeline_add_delimiter_decoder(to, name, start, len, &options))
    })
}

fn length_field(options: netreel_length_options) -> netreel_pipeline {
    recipe().with("frames", |to, name| c!(netreel_pipeline_add_length_decoder(to, name, &options)))
}

fn varints(limit: u64) -> netreel_pipeline {
    recipe().with("frames", |to, name| c!(netreel_pipeline_add_varint_decoder(to, name, limit)))
}

fn prepending(to: netreel_pipeline, options: netreel_prepender_options) -> netreel_pipeline {
    to.with("length", |to, name| c!(netreel_pipeline_add_length_prepender(to, name, &options)))
}

fn varint_prepending(to: netreel_pipeline) -> netreel_pipeline {
    to.with("varint", |to, name| c!(netreel_pipeline_add_varint_prepender(to, name)))
}

/// The frames, and the cause of the close after EOF.
fn decode(recipe: netreel_pipeline, input: &[u8], sizes: &[usize]) -> (Vec<Bytes>, Status) {
    let wire = Embedded::new(recipe);
    feed_split(wire, input, sizes);
    wire.end_input();
    let outcome = wire.outcome().expect("still open after EOF");
    (wire.inbound(), outcome.map_or_else(|failure| failure.status, |()| NETREEL_OK))
}

fn encode(recipe: netreel_pipeline, messages: &[Vec<u8>]) -> Bytes {
    let wire = Embedded::new(recipe);
    messages.iter().for_each(|message| ok(wire.channel.write(message)));
    wire.output()
}

fn splits() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..4usize, 1..1500usize], 1..6)
}

fn messages(longest: usize) -> impl Strategy<Value = Vec<Vec<u8>>> {
    vec(prop_oneof![0..4usize, 0..=longest].prop_map(pattern), 0..6)
}

fn whole(frames: impl IntoIterator<Item = Vec<u8>>) -> (Vec<Bytes>, Status) {
    (frames.into_iter().map(Bytes).collect(), NETREEL_OK)
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_split_gives_the_same_lines(
        text in vec(("(a|\ra){0,3}|[a-z]{500,1200}", select(&["\n", "\r\n"][..])), 0..6),
        keep: bool,
        sizes in splits(),
    ) {
        let input: String = text.iter().flat_map(|(line, ending)| [line, *ending]).collect();
        let frames = text.iter().map(|(line, end)| [&line[..], if keep { *end } else { "" }].concat());
        let options = sized!(netreel_line_options { keep_delimiter: keep.into() });
        let found = scenario(|| decode(lines(options), input.as_bytes(), &sizes));
        prop_assert_eq!(found, whole(frames.map(String::into_bytes)));
    }

    #[test]
    fn any_split_gives_the_same_delimited_frames(
        input in "[ab]{0,60}",
        delimiter in "[ab]{1,4}",
        keep: bool,
        sizes in splits(),
    ) {
        let mut frames: Vec<_> = input.split(&delimiter).collect();
        let cause = if frames.pop() == Some("") { NETREEL_OK } else { NETREEL_ERR_FRAME_TRUNCATED };
        let kept = if keep { &delimiter } else { "" };
        let frames = frames.iter().map(|frame| bytes([frame, kept].concat())).collect();
        let options = sized!(netreel_line_options { keep_delimiter: keep.into() });
        let recipe = || delimited(delimiter.as_bytes(), options);
        prop_assert_eq!(scenario(|| decode(recipe(), input.as_bytes(), &sizes)), (frames, cause));
    }

    #[test]
    fn any_split_gives_the_same_fixed_frames(size in 1..900usize, count in 0..5usize, sizes in splits()) {
        let input = pattern(size * count);
        let found = scenario(|| decode(recipe().fixed(size), &input, &sizes));
        prop_assert_eq!(found, whole(input.chunks(size).map(Vec::from)));
    }

    #[test]
    fn any_split_gives_the_same_length_field_frames(
        bodies in messages(250),
        (offset, width, little) in (0..4usize, select(&[1, 2, 3, 4, 8][..]), any::<bool>()),
        (adjustment, strip) in (-5..=2i32, 0..12usize),
        sizes in splits(),
    ) {
        let strip = strip.min(offset + width);
        let frame = |body: &Vec<u8>| {
            let value = u64::try_from(body.len() as i32 - adjustment).ok()?;
            let (low, high) = (value.to_le_bytes(), value.to_be_bytes());
            let field = if little { &low[..width] } else { &high[8 - width..] };
            Some([&vec![0xee; offset], field, body].concat())
        };
        let frames: Vec<_> = bodies.iter().filter_map(frame).collect();
        let options = sized!(netreel_length_options {
            offset: offset as u32,
            width: width as u32,
            adjustment,
            strip: strip as u32,
            little_endian: little.into(),
        });
        let found = scenario(|| decode(length_field(options), &frames.concat(), &sizes));
        prop_assert_eq!(found, whole(frames.iter().map(|frame| frame[strip..].to_vec())));
    }

    #[test]
    fn a_prependers_output_decodes_to_its_messages(
        bodies in messages(250),
        (width, little_endian, adjustment) in (select(&[1, 2, 3, 4, 8][..]), 0..2u32, 0..5),
        sizes in splits(),
    ) {
        let writing = sized!(netreel_prepender_options { width, adjustment, little_endian });
        let reading =
            sized!(netreel_length_options { width, adjustment: -adjustment, strip: width, little_endian });
        let found = scenario(|| {
            decode(length_field(reading), &encode(prepending(recipe(), writing), &bodies), &sizes)
        });
        prop_assert_eq!(found, whole(bodies));
    }

    #[test]
    fn stacked_prependers_and_decoders_undo_each_other(bodies in messages(700), sizes in splits()) {
        let found = scenario(|| {
            let writing = varint_prepending(prepending(recipe(), sized!(netreel_prepender_options {})));
            let reading = length_field(sized!(netreel_length_options { strip: 4 }))
                .with("inner", |to, name| c!(netreel_pipeline_add_varint_decoder(to, name, 0)));
            decode(reading, &encode(writing, &bodies), &sizes)
        });
        prop_assert_eq!(found, whole(bodies));
    }

    #[test]
    fn any_split_of_noise_gives_the_same_frames_and_the_same_error(
        noise in vec(select(&b"\0\0\0\x01\x02\x09\n\r\x80\xff"[..]), 0..50),
        decoder in 0..5,
        sizes in splits(),
    ) {
        let short = sized!(netreel_line_options { max_frame_bytes: 8 });
        let recipe = || match decoder {
            0 => lines(short),
            1 => delimited(b"\0\0", short),
            2 => varints(8),
            3 => length_field(sized!(netreel_length_options { width: 8, strip: 9 })),
            _ => length_field(sized!(netreel_length_options { width: 1, adjustment: -1, max_frame_bytes: 8 })),
        };
        let [split, unsplit] = [&sizes[..], &[MIB]].map(|sizes| scenario(|| decode(recipe(), &noise, sizes)));
        prop_assert_eq!(split, unsplit);
    }
}

#[test]
fn prependers_write_the_documented_bytes() {
    scenario(|| {
        let message = [pattern(300)];
        let header =
            |recipe| encode(recipe, &message).strip_suffix(&message[0][..]).unwrap().to_vec();
        let little =
            sized!(netreel_prepender_options { width: 3, little_endian: 1, adjustment: 3 });
        assert_eq!(
            header(prepending(recipe(), sized!(netreel_prepender_options {}))),
            [0, 0, 1, 44]
        );
        assert_eq!(header(prepending(recipe(), little)), [47, 1, 0]);
        assert_eq!(header(varint_prepending(recipe())), [0xac, 0x02]);
    });
}

#[test]
fn a_message_that_does_not_fit_the_field_fails_and_sends_nothing() {
    scenario(|| {
        let options = sized!(netreel_prepender_options { width: 1, adjustment: -1 });
        let wire = Embedded::new(prepending(recipe(), options));
        inside(wire, |channel| {
            fails(channel.write(pattern(257)), NETREEL_ERR_FRAME_TOO_LONG, "does not fit");
            fails(channel.write(""), NETREEL_ERR_FRAME_CORRUPT, "negative");
            ok(channel.write(pattern(256)));
        });
        assert_eq!(wire.output(), bytes([&[255], &pattern(256)[..]].concat()));
    });
}

#[test]
fn a_frame_of_the_limit_passes_and_one_byte_more_does_not() {
    type Case = (fn(u64) -> netreel_pipeline, fn(usize) -> Vec<u8>);
    let cases: [Case; 4] = [
        (
            |max_frame_bytes| lines(sized!(netreel_line_options { max_frame_bytes })),
            |size| [&vec![b'x'; size][..], b"\r\n"].concat(),
        ),
        (
            |max_frame_bytes| delimited(b"END", sized!(netreel_line_options { max_frame_bytes })),
            |size| [&vec![b'x'; size][..], b"END"].concat(),
        ),
        (
            |max_frame_bytes| length_field(sized!(netreel_length_options { max_frame_bytes })),
            |size| [&(size as u32 - 4).to_be_bytes()[..], &pattern(size - 4)].concat(),
        ),
        (varints, |size| encode(varint_prepending(recipe()), &[pattern(size)]).0),
    ];
    for (recipe, frame) in cases {
        for (option, limit, split) in [(0, MIB, 100_000), (10, 10, 1), (10, 10, 100)] {
            let (frames, cause) = scenario(|| {
                decode(recipe(option), &[frame(limit), frame(limit + 1)].concat(), &[split])
            });
            let sizes: Vec<_> = frames.iter().map(|frame| frame.len()).collect();
            assert_eq!((sizes, cause), (vec![limit], NETREEL_ERR_FRAME_TOO_LONG));
        }
    }
}

#[test]
fn each_value_of_a_length_field_is_taken_or_refused_at_the_exact_bounds() {
    const HEADER: i32 = 3;
    for (adjustment, strip) in [(0, 0), (-3, 0), (2, 7), (-4, 5), (9, 0), (0, 11)] {
        for value in 0..14u8 {
            let total = HEADER + i32::from(value) + adjustment;
            let input = [&[9, 9, value][..], &pattern((total - HEADER).max(0) as usize)].concat();
            let expected = match total {
                11.. => (Vec::new(), NETREEL_ERR_FRAME_TOO_LONG),
                _ if total < HEADER.max(strip as i32) => (Vec::new(), NETREEL_ERR_FRAME_CORRUPT),
                _ => whole([input[strip as usize..].to_vec()]),
            };
            let options = sized!(netreel_length_options {
                offset: 2,
                width: 1,
                adjustment,
                strip,
                max_frame_bytes: 10
            });
            assert_eq!(scenario(|| decode(length_field(options), &input, &[100])), expected);
        }
    }
}

#[test]
fn a_bad_header_is_named_as_soon_as_it_has_arrived() {
    scenario(|| {
        let (long, corrupt) = (NETREEL_ERR_FRAME_TOO_LONG, NETREEL_ERR_FRAME_CORRUPT);
        let field = |width, adjustment, strip| {
            let max_frame_bytes = NETREEL_UNLIMITED;
            length_field(sized!(netreel_length_options {
                width,
                adjustment,
                strip,
                max_frame_bytes
            }))
        };
        let cases: [(_, &[u8], _, _); 7] = [
            (field(4, 0, 0), &[0xff; 4], long, "limit of 1073741824"),
            (field(8, i32::MAX, 0), &i64::MAX.to_be_bytes(), long, "limit"),
            (field(8, 1, 0), &[0xff; 8], corrupt, "negative"),
            (field(2, -2, 0), &[0, 1], corrupt, "negative"),
            (field(1, 0, 5), &[3], corrupt, "strip"),
            (varints(0), &[0xff; 10], corrupt, "overflows"),
            (varints(0), &[0x81, 0x80, 0x40], long, "limit of 1048576"),
        ];
        for (recipe, header, status, words) in cases {
            let wire = Embedded::new(recipe);
            wire.feed(header);
            wire.assert_fails(status, words);
        }
    });
}

#[test]
fn an_announced_length_allocates_nothing_until_the_bytes_come() {
    scenario(|| {
        let workers = group(1);
        let recipe = length_field(sized!(netreel_length_options { max_frame_bytes: 1 << 30 }));
        let client = Server::on(workers, recipe, options! {}).client();
        client.send((1u32 << 29).to_be_bytes());
        until("the header to be held", || metrics(workers).buffered_bytes > 0);
        assert!(metrics(workers).buffered_bytes <= 64 * KIB as u64);
    });
}

#[test]
fn eof_inside_any_kind_of_frame_is_reported() {
    scenario(|| {
        let cases: [(_, &[u8]); 6] = [
            (recipe().lines(), b"\r"),
            (delimited(b"END", sized!(netreel_line_options {})), b"EN"),
            (recipe().fixed(3), b"ab"),
            (length_field(sized!(netreel_length_options {})), &[0, 0]),
            (length_field(sized!(netreel_length_options {})), &[0, 0, 0, 1]),
            (varints(0), &[0x80]),
        ];
        for (recipe, input) in cases {
            assert_eq!(decode(recipe, input, &[1]), (vec![], NETREEL_ERR_FRAME_TRUNCATED));
        }
    });
}

#[test]
fn a_framing_error_closes_the_channel_though_a_handler_consumes_it_and_replies() {
    scenario(|| {
        let apologist = Handler::inbound(|ctx, event| {
            if let Error(status) = event {
                ok(ctx.write(format!("error {status}")));
            }
        });
        let front = lines(sized!(netreel_line_options { max_frame_bytes: 2 }));
        let wire = Embedded::new(front.handler("sorry", apologist));
        wire.feed("too long\nok\n");
        wire.assert_fails(NETREEL_ERR_FRAME_TOO_LONG, "limit of 2 bytes");
        assert_eq!(wire.output(), "error 23");
    });
}

/// Searching or moving what is held at each read would cover 300 GB, and the test would not end.
#[test]
fn a_ten_mebibyte_frame_in_tiny_reads_takes_linear_time() {
    const SIZE: usize = 10 * MIB;
    let long = sized!(netreel_line_options { max_frame_bytes: SIZE as u64 });
    for by_line in [true, false] {
        scenario(|| {
            let wire = Embedded::new(if by_line { lines(long) } else { delimited(b"\r\n", long) });
            wire.feed(vec![b'x'; SIZE - 30_000]);
            (0..30_000).for_each(|_| wire.feed("x"));
            wire.feed("\r\n");
            assert_eq!(wire.inbound(), [Bytes(vec![b'x'; SIZE])]);
        });
    }
}

#[test]
fn a_prependers_header_and_body_meet_the_queue_limit_as_one_write() {
    scenario(|| {
        let prepender = prepending(recipe(), sized!(netreel_prepender_options {}));
        let wire = blocked(prepender, options! { max_queued_bytes: 1000 });
        inside(wire, |channel| {
            ok(channel.write(pattern(995)));
            ok(channel.write("finds 999 bytes queued"));
            fails(channel.write(""), NETREEL_ERR_WRITE_LIMIT, "max_queued_bytes");
        });
    });
}
