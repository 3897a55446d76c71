//! `hooklane endpoint import`.

use serde_json::{Value, json};

use crate::support::*;

/// Whether it succeeded, and all that it printed.
async fn import(server: &Server, line: &Value, flags: &[&str]) -> (bool, String) {
    let mut command = server.cli(&["endpoint", "import", "-"]);
    let output = with_stdin(command.args(flags), line.to_string().as_bytes()).await;
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn an_import_names_each_bad_line_and_is_safe_to_run_twice() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let lines = [
        json!({ "id": "old-1", "owner": OWNER, "url": receiver.url, "secret": "their secret", "format": "raw" }),
        json!({ "url": receiver.url.trim_end_matches('/'), "secret": "whsec_aGVsbG8=" }),
        json!({ "id": "old-1", "url": receiver.url, "secret": "another" }),
        json!({ "url": "nonsense", "secret": "s" }),
        json!({ "url": receiver.url }),
    ];
    let file = TextFile::new(lines.map(|line| format!("{line}\r\n")).concat());
    for (flags, created, existing) in [(&["--dry-run"][..], 2, 0), (&[], 2, 0), (&[], 0, 2)] {
        let output = server
            .cli(&["endpoint", "import", file.path(), "--json"])
            .args(flags)
            .output()
            .await
            .unwrap();
        let (tally, said): (Value, _) = (
            serde_json::from_slice(&output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        );
        assert!(
            !output.status.success()
                && tally["created"] == created
                && tally["existing"] == existing,
            "{tally} {said}"
        );
        assert!(
            [
                "line 3: differs from line 1",
                "line 4: endpoint.url",
                "line 5: the secret is missing"
            ]
            .iter()
            .all(|it| said.contains(it)),
            "{said}"
        );
    }
    server.emit(["order.created"]).await;
    let arrival = receiver.next().await;
    assert!(arrival.is_signed_with("their secret") && arrival.text() == "null");
}

#[tokio::test]
async fn an_owners_endpoints_are_created_in_the_files_order() {
    let server = Server::start().await;
    let line = |n| json!({ "id": format!("e{n}"), "owner": format!("o{}", n % 3), "pull": true, "secret": "s" });
    let (succeeded, said) = import(&server, &(0..60).map(line).collect(), &[]).await;
    assert!(succeeded && said.contains("Created 60 endpoints"), "{said}");

    let request = v1::ListEndpointsRequest { owner: "o1".into(), ..Default::default() };
    let listed = server.endpoints().list_endpoints(request).await.unwrap().into_inner().endpoints;
    let ids: Vec<_> = listed.into_iter().map(|it| it.id).collect();
    assert_eq!(ids, (1..60).step_by(3).map(|n| format!("e{n}")).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_refused_line_leaves_its_id_to_a_later_one() {
    let server = Server::start().await;
    let lines = json!([
        { "id": "a", "owner": "one", "url": "nonsense", "secret": "s" },
        { "id": "a", "owner": "two", "pull": true, "secret": "s" },
        { "id": "a", "owner": "three", "pull": true, "secret": "s" },
    ]);
    let (_, said) = import(&server, &lines, &[]).await;
    for part in ["Created 1 endpoint;", "item 1: endpoint.url", "item 3: differs from item 2"] {
        assert!(said.contains(part), "{said}");
    }
}

#[tokio::test]
async fn what_get_prints_is_imported_as_it_was_but_for_stray_spaces() {
    let (old, new, receiver) = (Server::start().await, Server::start().await, Receiver::ok().await);
    let added = old.add_disabled(receiver.endpoint()).await;
    let printed = output_of(&mut old.cli(&["endpoint", "get", &added.id, "--json"])).await;
    let mut line: Value = serde_json::from_str(&printed).unwrap();
    (line["secret"], line["endpoint"]["owner"]) = (added.secret.into(), "acme ".into());

    for said in
        ["Created 1 endpoint; 0 there already.\n", "Created 0 endpoints; 1 there already.\n"]
    {
        assert_eq!(import(&new, &line, &[]).await, (true, said.into()));
    }
    let imported = new.try_get(&added.id).await.unwrap();
    assert_eq!((&*imported.owner, imported.status.unwrap().disabled), (OWNER, true));
}

#[tokio::test]
async fn differences_are_listed_and_applied_only_on_request() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let mut line = json!({ "id": "a", "owner": OWNER, "url": receiver.url, "secret": "s", "headers": { "x-key": "old" }, "format": "raw" });
    assert!(import(&server, &line, &[]).await.0);
    (line["headers"]["x-key"], line["concurrency"]) = ("new".into(), 4.into());
    line.as_object_mut().unwrap().remove("format");

    let (succeeded, said) = import(&server, &line, &["--disabled"]).await;
    assert!(!succeeded && said.contains("differs in headers, concurrency, disabled"), "{said}");
    assert!(import(&server, &line, &["--update", "--dry-run"]).await.0);
    assert_eq!(server.try_get("a").await.unwrap().concurrency, 1);

    let (succeeded, said) = import(&server, &line, &["--update", "--disabled"]).await;
    assert!(succeeded && said.contains("updated 1"), "{said}");
    let updated = server.try_get("a").await.unwrap();
    assert_eq!((updated.concurrency, updated.format()), (4, v1::PayloadFormat::Raw));
    assert!(updated.status.unwrap().disabled);
    server.try_ping("a").await.unwrap();
    assert_eq!(receiver.next().await.header("x-key"), "new");

    line.as_object_mut().unwrap().remove("headers");
    line["url"] = receiver.url.replace("://", "://ann:new@").into();
    assert!(import(&server, &line, &[]).await.1.contains("differs in headers"));
}
