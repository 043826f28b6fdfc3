//! Reads C's arrays, strings and error codes.
//!
//! librdkafka passes on whatever error code a broker sends. The bindings declare it as a Rust enum
//! that lacks many, and an enum with any other value is undefined behaviour. So whatever can
//! return a broker's code is declared again here, with an integer.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;

use rdkafka::bindings::{
    rd_kafka_ConfigResource_t, rd_kafka_error_t, rd_kafka_event_t, rd_kafka_group_list,
    rd_kafka_metadata_t, rd_kafka_queue_t, rd_kafka_resp_err_t, rd_kafka_t,
    rd_kafka_topic_partition_list_t, rd_kafka_topic_t,
};

use crate::kafka::code::Code;

unsafe extern "C" {
    fn rd_kafka_event_error(event: *mut rd_kafka_event_t) -> c_int;
    fn rd_kafka_error_code(error: *const rd_kafka_error_t) -> c_int;
    fn rd_kafka_ConfigResource_error(resource: *const rd_kafka_ConfigResource_t) -> c_int;
    #[link_name = "rd_kafka_commit_queue"]
    pub fn commit(
        client: *mut rd_kafka_t,
        offsets: *const rd_kafka_topic_partition_list_t,
        replies: *mut rd_kafka_queue_t,
        callback: Option<unsafe extern "C" fn()>,
        opaque: *mut c_void,
    ) -> c_int;
    #[link_name = "rd_kafka_consumer_close"]
    pub fn close(client: *mut rd_kafka_t) -> c_int;
    #[link_name = "rd_kafka_list_groups"]
    pub fn list_groups(
        client: *mut rd_kafka_t,
        only_group: *const c_char,
        groups: *mut *const rd_kafka_group_list,
        timeout_ms: c_int,
    ) -> c_int;
    #[link_name = "rd_kafka_metadata"]
    pub fn fetch_metadata(
        client: *mut rd_kafka_t,
        all_topics: c_int,
        only_topic: *mut rd_kafka_topic_t,
        metadata: *mut *const rd_kafka_metadata_t,
        timeout_ms: c_int,
    ) -> c_int;
}

pub unsafe fn event_error(event: *mut rd_kafka_event_t) -> Option<Code> {
    // SAFETY: the caller vouches for the event.
    Code::new(unsafe { rd_kafka_event_error(event) })
}

pub unsafe fn error_code(error: *const rd_kafka_error_t) -> Option<Code> {
    // SAFETY: librdkafka reads null as no error.
    Code::new(unsafe { rd_kafka_error_code(error) })
}

pub unsafe fn config_error(resource: *const rd_kafka_ConfigResource_t) -> Option<Code> {
    // SAFETY: the caller vouches for the resource.
    Code::new(unsafe { rd_kafka_ConfigResource_error(resource) })
}

pub unsafe fn error_field(field: *const rd_kafka_resp_err_t) -> Option<Code> {
    // SAFETY: the caller vouches for the field, which C declares as an enum of `int` size.
    Code::new(unsafe { field.cast::<c_int>().read() })
}

pub unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for the count.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

pub unsafe fn text(start: *const c_char) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for the final NUL.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}
