//! Recipes, the built-in handlers, and changes to a live channel's.

use netreel::ffi::*;

use crate::natives::{Text, Token, check, unless_closed};
use crate::upcalls::{on_added, on_batch, on_release};

natives! {
    fn pipelineNew(_) -> netreel_pipeline {
        get!(netreel_pipeline_new())
    }

    fn pipelineFree(_, recipe: netreel_pipeline) -> () {
        check(netreel_pipeline_free(recipe))
    }

    fn addBatch(_, recipe: netreel_pipeline, name: Text, token: Token) -> () {
        let name = name.pointer();
        check(c!(netreel_pipeline_add_batch_in_place(recipe, name, Some(on_batch), Some(on_release), token.0)))
    }

    // Unlike a batch's first record, it calls Java before the channel's first event.
    fn addInitializer(_, recipe: netreel_pipeline, name: Text, token: Token) -> () {
        let handler = sized!(netreel_handler { on_added: Some(on_added), on_release: Some(on_release) });
        check(c!(netreel_pipeline_add(recipe, name.pointer(), &handler, token.0)))
    }

    fn addLineDecoder(_, recipe: netreel_pipeline, name: Text, max_frame_bytes: u64, keep: bool) -> () {
        let options = sized!(netreel_line_options { max_frame_bytes, keep_delimiter: keep.into() });
        check(c!(netreel_pipeline_add_line_decoder(recipe, name.pointer(), &options)))
    }

    fn addDelimiterDecoder(
        _, recipe: netreel_pipeline, name: Text, delimiter: Vec<u8>, max_frame_bytes: u64, keep: bool,
    ) -> () {
        let options = sized!(netreel_line_options { max_frame_bytes, keep_delimiter: keep.into() });
        let (name, start, length) = (name.pointer(), delimiter.as_ptr().cast(), delimiter.len());
        check(c!(netreel_pipeline_add_delimiter_decoder(recipe, name, start, length, &options)))
    }

    fn addFixedDecoder(_, recipe: netreel_pipeline, name: Text, frame_bytes: u64) -> () {
        check(c!(netreel_pipeline_add_fixed_decoder(recipe, name.pointer(), frame_bytes)))
    }

    fn addLengthDecoder(_, recipe: netreel_pipeline, name: Text, values: [u64; 6]) -> () {
        let [max_frame_bytes, offset, width, adjustment, strip, little_endian] = values;
        let options = sized!(netreel_length_options {
            max_frame_bytes,
            offset: offset as u32,
            width: width as u32,
            adjustment: adjustment as i32,
            strip: strip as u32,
            little_endian: little_endian as u32,
        });
        check(c!(netreel_pipeline_add_length_decoder(recipe, name.pointer(), &options)))
    }

    fn addLengthPrepender(
        _, recipe: netreel_pipeline, name: Text, width: u32, adjustment: i32, little_endian: bool,
    ) -> () {
        let little_endian = little_endian.into();
        let options = sized!(netreel_prepender_options { width, adjustment, little_endian });
        check(c!(netreel_pipeline_add_length_prepender(recipe, name.pointer(), &options)))
    }

    fn addVarintDecoder(_, recipe: netreel_pipeline, name: Text, max_frame_bytes: u64) -> () {
        check(c!(netreel_pipeline_add_varint_decoder(recipe, name.pointer(), max_frame_bytes)))
    }

    fn addVarintPrepender(_, recipe: netreel_pipeline, name: Text) -> () {
        check(c!(netreel_pipeline_add_varint_prepender(recipe, name.pointer())))
    }

    fn addIdleHandler(
        _, recipe: netreel_pipeline, name: Text, reader_ns: u64, writer_ns: u64, all_ns: u64,
    ) -> () {
        let options = sized!(netreel_idle_options { reader_ns, writer_ns, all_ns });
        check(c!(netreel_pipeline_add_idle_handler(recipe, name.pointer(), &options)))
    }

    fn insert(_, channel: netreel_channel, place: u32, name: Text, recipe: netreel_pipeline) -> bool {
        unless_closed(c!(netreel_channel_insert(channel, place, name.pointer(), recipe)))
    }

    fn remove(_, channel: netreel_channel, name: Text) -> bool {
        unless_closed(c!(netreel_channel_remove(channel, name.pointer())))
    }

    fn find(_, channel: netreel_channel, name: Text) -> netreel_context {
        get!(netreel_channel_find(channel, name.pointer()))
    }
}
