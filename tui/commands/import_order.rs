//! Keeps the order that matters when lines are imported side by side: that of one id, and that of one
//! owner, whose endpoints are listed as they were created.

use std::collections::HashMap;

use futures_util::future::join_all;
use hooklane::v1;
use tokio::sync::oneshot;

/// For each id and each owner, a channel that closes once its latest line is done.
#[derive(Default)]
pub struct Order {
    ids: HashMap<String, oneshot::Receiver<()>>,
    owners: HashMap<String, oneshot::Receiver<()>>,
}

#[derive(Default)]
pub struct Turn {
    earlier: Vec<oneshot::Receiver<()>>,
    done: Vec<oneshot::Sender<()>>,
}

impl Order {
    /// The turn of the file's next line.
    pub fn turn(&mut self, endpoint: &v1::Endpoint) -> Turn {
        let mut turn = Turn::default();
        for (latest, key) in [(&mut self.ids, &endpoint.id), (&mut self.owners, &endpoint.owner)] {
            let (done, closed) = oneshot::channel();
            turn.earlier.extend(latest.insert(key.clone(), closed));
            turn.done.push(done);
        }
        turn
    }
}

impl Turn {
    /// Waits for the earlier lines. Later ones wait until the result is dropped.
    pub async fn begin(self) -> impl Sized {
        join_all(self.earlier).await;
        self.done
    }
}
