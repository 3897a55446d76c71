//! Ids for events and endpoints.

/// Makes an id such as `msg_0199c82cc00070008a3f1d5e9b7c4a21`. Later ids sort after earlier ones.
///
/// Choose an event's id before the first call to Emit, and the call is safe to repeat.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::now_v7().simple())
}
