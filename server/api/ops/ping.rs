//! The test ping, which shows whether an endpoint works.

use std::sync::Arc;

use chrono::{SubsecRound, Utc};
use hooklane::v1;

use crate::{
    api::{
        Api,
        auth::Caller,
        error::{Error, Result},
        limiter::{Rate, Use},
        present,
    },
    attempt::{Destination, Outgoing},
    model::{
        event::Event,
        invalid::{self, quoted},
    },
    script::Scripts,
};

impl Api {
    pub async fn test_endpoint(
        &self,
        caller: &Caller,
        request: v1::TestEndpointRequest,
    ) -> Result<v1::TestEndpointResponse> {
        self.may_manage(caller)?;
        let endpoint = self.endpoint(caller, &request.id).await?;
        if endpoint.settings.pull {
            return Err(Error::precondition("this endpoint pulls, and has no URL to test"));
        }
        self.limiter.admit(caller, Rate::Send)?;
        let entered = self.limiter.enter(caller, Use::Ping)?;
        let permit = self.pings.clone().try_acquire_owned();
        let permit = permit
            .map_err(|_| Error::exhausted("too many tests are under way; try again shortly"))?;
        let destination = Destination::new(&endpoint).map_err(Error::precondition)?.for_a_test();
        let event = Arc::new(self.test_event(&endpoint.id, request.event_type).await?);
        let template =
            v1::Endpoint { template: endpoint.settings.template.clone(), ..Default::default() };
        let outgoing = match Scripts::of(&endpoint.owner, &template) {
            Some(scripts) => Outgoing::new(event.clone(), scripts.try_on(event.clone()).await),
            None => event.clone().into(),
        };

        // A task of its own, so that the attempt is logged even if the caller hangs up.
        let (sender, store) = (self.sender.clone(), self.store.clone());
        let ping = self.sending_threads.spawn(async move {
            let _under_way = (permit, entered);
            let (attempt, _) = sender
                .attempt(&destination, vec![outgoing])
                .await
                .map_err(|it| Error::exhausted(it.0))?;
            store
                .record_ping(&endpoint, &event, &attempt)
                .await?
                .ok_or_else(|| Error::not_found("endpoint", &endpoint.id))
        });
        let attempt = ping.await.map_err(Error::internal)??;
        self.poll_now.notify_one();
        Ok(v1::TestEndpointResponse { attempt: Some(present::attempt(caller, &attempt)) })
    }

    async fn test_event(&self, endpoint_id: &str, event_type: String) -> Result<Event> {
        let (id, r#type, data) = match event_type.is_empty() {
            true => (
                "msg",
                "webhook.test".into(),
                serde_json::json!({ "endpoint_id": endpoint_id }).to_string(),
            ),
            false => ("test", event_type.clone(), self.example_of(&event_type).await?),
        };
        let (id, source, time) =
            (hooklane::new_id(id), self.store.source().into(), Utc::now().trunc_subsecs(6));
        Ok(Event { id, r#type, source, time, data: data.into(), ..Event::default() })
    }

    pub(super) async fn example_of(&self, event_type: &str) -> Result<String> {
        invalid::event_type("event_type", event_type)?;
        match self.store.event_type(event_type).await?.map(|it| it.example_json) {
            None => Err(Error::not_found("event type", event_type)),
            Some(example) if example.is_empty() => Err(Error::precondition(format!(
                "the event type {} has no example",
                quoted(event_type)
            ))),
            Some(example) => Ok(example),
        }
    }
}
