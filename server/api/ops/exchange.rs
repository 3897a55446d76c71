//! Both sides of one attempt. The request is not stored, but rebuilt from its events and the settings of the time.

use std::{sync::Arc, time::Duration};

use hooklane::v1;

use crate::{
    api::{
        Api,
        auth::{Access, Caller},
        error::{Error, Result},
        page::PAGE_BYTES,
        present,
    },
    attempt::{Destination, Outgoing, Signed},
    model::{attempt::Carried, event::Event, ids, invalid},
    script::{self, Scripts, Shaped},
    store::{AttemptRow, Exchange},
};

const SHAPING_TIME: Duration = Duration::from_secs(10);

impl Api {
    pub async fn get_attempt(
        &self,
        caller: &Caller,
        request: v1::GetAttemptRequest,
    ) -> Result<v1::GetAttemptResponse> {
        caller.require(Access::Read)?;
        invalid::required("id", &request.id)?;
        let missing = || Error::not_found("attempt", &request.id);
        let seq = ids::ATTEMPT.decode(&request.id).ok_or_else(missing)?;
        let row = self.store.attempts_after(seq - 1, 1).await?.pop();
        let row =
            row.filter(|it| it.seq == seq && it.endpoint_id.is_some() && caller.sees(&it.owner));
        let (row, exchange) = row.zip(self.store.exchange(seq).await?).ok_or_else(missing)?;

        let _turn = self.rebuilds.take(&row.owner.as_str().into()).await;
        let (request, note) = self.rebuild(caller, &row, &exchange).await?;
        Ok(v1::GetAttemptResponse {
            attempt: Some(present::attempt(caller, &row)),
            request,
            response: row.status.map(|status| response(caller, status, &exchange)),
            note: note.into(),
        })
    }

    /// With a note on what is missing.
    async fn rebuild(
        &self,
        caller: &Caller,
        row: &AttemptRow,
        exchange: &Exchange,
    ) -> Result<(Option<v1::HttpRequest>, &'static str)> {
        if row.url.is_empty() {
            return Ok((None, "it was pulled, and not sent"));
        }
        let Some(endpoint) = self.store.endpoint_of(exchange).await? else {
            return Ok((None, "it was sent by 0.1.0, which kept no past settings"));
        };
        let events = match test_event(row, exchange) {
            Some(event) => vec![event],
            None => self.store.events_of(exchange).await?,
        };
        if events.iter().any(|it| it.data.is_empty()) {
            return Ok((None, "an event that it carried has been erased"));
        } else if events.len() < exchange.size as usize {
            return Ok((None, "its events are no longer all stored, or are too large to load"));
        }

        let (mut to, mut settings) =
            (Destination::new(&endpoint).map_err(Error::precondition)?, endpoint.settings);
        if row.delivery.is_none() {
            to = to.for_a_test();
            settings.filter.clear();
        }
        let shaping = shape(Scripts::of(&row.owner, &settings), events);
        let Ok(members) = tokio::time::timeout(SHAPING_TIME, shaping).await else {
            return Ok((None, "its filter and its template take too long"));
        };
        let signed = Signed::new(&to, &members, row.started_at).ok();
        let Some(signed) =
            signed.filter(|it| it.body.batch_id == row.batch_id && !script::has_failed(&row.error))
        else {
            return Ok((None, "its filter or its template has failed"));
        };

        let (body, note) = match &signed.body.bytes[..] {
            _ if present::hides_template(caller, &settings.template) => {
                (&[][..], "a read-only token sees no template's result")
            }
            body if body.len() > PAGE_BYTES => (&[][..], "its body is over 3 MiB"),
            body => (body, ""),
        };
        let first = Carried { id: row.event_id.clone(), r#type: row.event_type.clone() };
        let request = v1::HttpRequest {
            url: present::url(caller, &row.url),
            headers: signed.shown_headers(&first, caller.sees_secrets()),
            body: String::from_utf8_lossy(body).into(),
        };
        Ok((Some(request), note))
    }
}

fn test_event(row: &AttemptRow, exchange: &Exchange) -> Option<Event> {
    Some(Event {
        id: row.event_id.clone(),
        r#type: row.event_type.clone(),
        time: exchange.test_time?,
        source: exchange.test_source.clone()?,
        data: exchange.test_data.clone()?,
        ..Event::default()
    })
}

async fn shape(scripts: Option<Arc<Scripts>>, events: Vec<Event>) -> Vec<Outgoing> {
    let mut members = Vec::new();
    for event in events.into_iter().map(Arc::new) {
        let shaped = match &scripts {
            Some(scripts) => scripts.try_on(event.clone()).await,
            None => Shaped::Unchanged,
        };
        members.push(Outgoing::new(event, shaped));
    }
    members
}

fn response(caller: &Caller, status: i16, exchange: &Exchange) -> v1::HttpResponse {
    let shown = |bytes| String::from_utf8_lossy(if caller.sees_secrets() { bytes } else { &[] });
    let header = |line: &str| {
        let (name, value) = line.split_once(": ").unwrap_or((line, ""));
        v1::HttpHeader { name: name.into(), value: value.into() }
    };
    v1::HttpResponse {
        status_code: status.into(),
        headers: shown(&exchange.response_headers).lines().map(header).collect(),
        body: shown(&exchange.response).into(),
    }
}
