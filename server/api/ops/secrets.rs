//! An endpoint's secret, and the test ping that shows whether it works.

use std::sync::Arc;

use chrono::Utc;
use hooklane::{Secret, v1};

use crate::{
    api::{
        Api,
        auth::Caller,
        error::{Error, Result},
        limiter::{Rate, Use},
        parse, present,
    },
    model::{
        credentials::{DEFAULT_OVERLAP, parse_secret},
        event::Event,
    },
    send::Destination,
};

pub fn given_or_new_secret(caller: &Caller, given: &str) -> Result<Secret> {
    caller.require_operator_for("secret", !given.is_empty())?;
    if given.is_empty() {
        Secret::generate().map_err(Error::internal)
    } else {
        Ok(parse_secret(given)?)
    }
}

impl Api {
    pub async fn get_secret(
        &self,
        caller: &Caller,
        request: v1::GetSecretRequest,
    ) -> Result<v1::GetSecretResponse> {
        self.may_manage(caller)?;
        Ok(v1::GetSecretResponse {
            secret: self.config(caller, &request.id).await?.credentials.secret,
        })
    }

    pub async fn rotate_secret(
        &self,
        caller: &Caller,
        request: v1::RotateSecretRequest,
    ) -> Result<v1::RotateSecretResponse> {
        self.may_manage(caller)?;
        let secret = given_or_new_secret(caller, &request.secret)?;
        let overlap =
            request.overlap.map_or(Ok(DEFAULT_OVERLAP), |it| parse::duration("overlap", it))?;
        self.save(caller, &request.id, |config| {
            config.credentials.rotate(&secret, overlap, Utc::now())
        })
        .await?;
        Ok(v1::RotateSecretResponse { secret: secret.expose().into() })
    }

    pub async fn test_endpoint(
        &self,
        caller: &Caller,
        request: v1::TestEndpointRequest,
    ) -> Result<v1::TestEndpointResponse> {
        self.may_manage(caller)?;
        let config = self.config(caller, &request.id).await?;
        self.limiter.admit(caller, Rate::Send)?;
        let entered = self.limiter.enter(caller, Use::Ping)?;
        let permit = self.pings.clone().try_acquire_owned();
        let permit = permit
            .map_err(|_| Error::exhausted("too many tests are under way; try again shortly"))?;
        let destination = Destination::new(&config).map_err(Error::internal)?;
        let event = Event {
            id: hooklane::new_id("msg"),
            r#type: "webhook.test".into(),
            source: self.store.source().into(),
            time: Utc::now(),
            data: serde_json::json!({ "endpoint_id": config.id }).to_string().into(),
            ..Event::default()
        };

        // A task of its own, so that the attempt is logged even if the caller hangs up.
        let (sender, store) = (self.sender.clone(), self.store.clone());
        let ping = tokio::spawn(async move {
            let _under_way = (permit, entered);
            let (tried, _) = sender
                .attempt(&destination, Arc::new(event))
                .await
                .map_err(|it| Error::exhausted(it.0))?;
            store
                .record_ping(&config, &tried)
                .await?
                .ok_or_else(|| Error::not_found("endpoint", &config.id))
        });
        let attempt = ping.await.map_err(Error::internal)??;
        self.bell.notify_one();
        Ok(v1::TestEndpointResponse { attempt: Some(present::attempt(caller, &attempt)) })
    }
}
