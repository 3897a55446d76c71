//! `hooklane mcp`, spoken to over stdio.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

/// Shakes hands, makes the calls in turn, and returns their results.
async fn session(server: &Server, token: &str, calls: &[(&str, Value)]) -> Vec<Value> {
    let mut child = server
        .cli(&["mcp", "--token", token])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, mut lines) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let mut results = Vec::new();
    for (id, (method, params)) in [("initialize", hello)].iter().chain(calls).enumerate() {
        let mut message = format!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
        );
        if id == 1 {
            message
                .insert_str(0, "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        }
        stdin.write_all(message.as_bytes()).await.unwrap();
        let answer: Value =
            serde_json::from_str(&soon("an answer", lines.next_line()).await.unwrap().unwrap())
                .unwrap();
        results.push(answer["result"].clone());
    }
    results.split_off(1)
}

#[tokio::test]
async fn tools_are_marked_and_keep_to_the_tokens_rights() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let call = |name, arguments| ("tools/call", json!({ "name": name, "arguments": arguments }));
    let create = call(
        "create_endpoint",
        json!({ "endpoint": { "owner": OWNER, "url": receiver.url, "timeout": "1.5s" } }),
    );
    let emit = call("emit", json!({ "event": { "owner": OWNER, "type": "order.paid" } }));
    let results = session(&server, TOKEN, &[("tools/list", json!({})), create, emit.clone()]).await;

    let marks = |name: &str| {
        let tool =
            results[0]["tools"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        assert!(tool["description"].as_str().unwrap().len() > 10);
        ["readOnlyHint", "destructiveHint"].map(|hint| tool["annotations"][hint] == true)
    };
    assert_eq!(
        ["list_attempts", "emit", "delete_endpoint"].map(marks),
        [[true, false], [false, false], [false, true]]
    );
    assert_eq!(results[2]["structuredContent"]["event_id"], receiver.next().await.id());

    let reader = server.token(v1::Role::Read, "").await.token;
    let results = session(&server, &reader, &[call("list_endpoints", json!({})), emit]).await;
    assert_eq!(results[0]["structuredContent"]["endpoints"][0]["owner"], OWNER);
    assert!(results[1]["isError"] == true && results[1].to_string().contains("may not"));
}
