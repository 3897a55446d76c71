//! The library without a server.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, http::StatusCode, response::IntoResponse};
use hooklane::{
    CloudEvent, ParseError, Secret, Verifier,
    receive::{self, Webhook},
    send::Sender,
};

use crate::support::*;

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

fn secret() -> Secret {
    SECRET.parse().unwrap()
}

fn official_headers(body: &str, age: i64) -> [(&'static str, String); 3] {
    let timestamp = chrono::Utc::now().timestamp() - age;
    let signature = standardwebhooks::Webhook::new(SECRET)
        .unwrap()
        .sign("msg_1", timestamp, body.as_bytes())
        .unwrap();
    [
        ("Webhook-Id", "msg_1".into()),
        ("Webhook-Timestamp", timestamp.to_string()),
        ("Webhook-Signature", signature),
    ]
}

fn sender() -> Sender {
    Sender::new(secret()).unwrap().waits([0, 5, 5].map(Duration::from_millis))
}

#[test]
fn what_the_official_library_signs_is_verified_and_parsed_in_one_call() {
    let (verifier, body) = (
        Verifier::new(secret()),
        r#"{"specversion":"1.0","id":"1","source":"s","type":"t","data":7}"#,
    );
    assert_eq!(
        verifier
            .verify_event(official_headers(body, 0), body.as_bytes())
            .unwrap()
            .data::<u8>()
            .unwrap(),
        7
    );
    assert!(matches!(
        verifier.verify_event(official_headers("{}", 0), body.as_bytes()),
        Err(ParseError::Unverified(_))
    ));
    assert!(matches!(
        verifier.verify_event(official_headers("{}", 0), b"{}"),
        Err(ParseError::Body(_))
    ));
    let (verified, numbers): (_, Vec<u8>) =
        verifier.verify_json(official_headers("[1]", 0), b"[1]").unwrap();
    assert_eq!((&*verified.id, numbers), ("msg_1", vec![1]));
}

#[tokio::test]
async fn the_handler_answers_each_case_with_its_status() {
    let receiver = receive::Receiver::new(Verifier::new(secret())).limit(100);
    let checked = receiver
        .clone()
        .handler(async |it: Webhook| it.json::<std::collections::HashMap<String, u8>>().map(drop));
    let echo = receiver
        .handler(async |it: Webhook| Ok::<_, ()>((StatusCode::ACCEPTED, it.id).into_response()));
    let (url, _app) = serve(Router::new().route("/", checked).route("/echo", echo));
    let post = async |path: &str, headers: &[(&str, String)], body: &str| {
        let request =
            headers.iter().fold(http_client().post(format!("{url}{path}")), |it, (name, value)| {
                it.header(*name, value)
            });
        request.body(body.to_owned()).send().await.unwrap()
    };

    let long = format!("{{{}}}", " ".repeat(99));
    for (body, status) in
        [(r#"{"n":1}"#, 204), (r#"{"n":"x"}"#, 500), ("[1]", 400), ("{", 400), (&long, 413)]
    {
        assert_eq!(post("", &official_headers(body, 0), body).await.status(), status, "{body}");
    }
    for headers in
        [&official_headers("{}", 0)[1..], &official_headers("{ }", 0), &official_headers("{}", 400)]
    {
        assert_eq!(post("", headers, "{}").await.status(), 401);
    }
    assert_eq!(http_client().get(&url).send().await.unwrap().status(), 405);
    let own = post("echo", &official_headers("{}", 0), "{}").await;
    assert_eq!((own.status().as_u16(), &*own.text().await.unwrap()), (202, "msg_1"));
}

#[tokio::test]
async fn the_sender_retries_only_what_may_pass() {
    for (code, attempts) in [(200, 1), (408, 3), (429, 3), (503, 3), (400, 1), (410, 1), (302, 1)] {
        let receiver = Receiver::answering([code]).await;
        let delivery = sender().send_json(&receiver.url.parse().unwrap(), "msg_1", "{}").await;
        assert_eq!(
            (delivery.attempts, receiver.count(), delivery.is_delivered()),
            (attempts, attempts, code == 200)
        );
        assert_eq!(delivery.status.unwrap(), code);
    }
    let (silent, _never) = Receiver::hanging().await;
    let delivery = sender()
        .timeout(Duration::from_millis(20))
        .send_json(&silent.url.parse().unwrap(), "msg_1", "{}")
        .await;
    assert_eq!(
        (delivery.attempts, delivery.status, delivery.error.as_deref()),
        (3, None, Some("timed out"))
    );
}

#[tokio::test]
async fn the_sender_signs_each_try_and_reports_it() {
    let (receiver, seen) =
        (Receiver::answering([500, 204]).await, Arc::new(Mutex::new(Vec::new())));
    let noted = seen.clone();
    let sender = sender()
        .header("x-key".parse().unwrap(), "v".parse().unwrap())
        .header("webhook-id".parse().unwrap(), "forged".parse().unwrap())
        .on_attempt(move |it| {
            noted.lock().unwrap().push((it.number, it.error.is_some(), it.will_retry))
        });
    let event = CloudEvent::new("msg_1", "urn:shop", "order.paid").with_data(&1).unwrap();
    assert!(
        sender.send_event(&receiver.url.parse().unwrap(), &event).await.unwrap().is_delivered()
    );

    assert_eq!(*seen.lock().unwrap(), [(1, true, true), (2, false, false)]);
    for arrival in receiver.all() {
        standardwebhooks::Webhook::new(SECRET)
            .unwrap()
            .verify(&arrival.body, &arrival.headers)
            .unwrap();
        assert_eq!(
            ["webhook-id", "webhook-event", "x-key"].map(|it| arrival.header(it)),
            ["msg_1", "order.paid", "v"]
        );
    }
}

#[tokio::test]
async fn the_client_refuses_a_scheme_that_would_send_its_token_in_the_clear() {
    for server in ["grpcs://localhost:1", "htps://localhost:1"] {
        let error = hooklane::Client::connect(server, TOKEN).await.unwrap_err();
        assert!(matches!(error, hooklane::ConnectError::Scheme(_)), "{error}");
    }
}
