//! The server's threads: some serve calls, and the others send requests.
//!
//! Each kind has a runtime of its own. They exchange one message for each commit, so they rarely wake
//! each other, and a flood of calls does not slow the sending down.

use std::{future::pending, io};

use tokio::runtime::{Builder, Handle, Runtime};

/// Each name that is being looked up holds a thread, for as long as its name server stays silent.
const LOOKUPS: usize = 4_096;

/// The runtime for calls, which the caller must drive, and that for sending, which runs until the
/// process ends. With `threads` at 1, they are the same.
pub fn start(threads: usize) -> io::Result<(Runtime, Handle)> {
    let for_calls = (threads / 2).max(1);
    let calls = runtime(for_calls)?;
    if threads == for_calls {
        let handle = calls.handle().clone();
        return Ok((calls, handle));
    }
    let sending = runtime(threads - for_calls)?;
    let handle = sending.handle().clone();
    std::thread::Builder::new().spawn(move || sending.block_on(pending::<()>()))?;
    Ok((calls, handle))
}

fn runtime(threads: usize) -> io::Result<Runtime> {
    let mut builder =
        if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).max_blocking_threads(LOOKUPS).enable_all().build()
}
