//! Times the portal's screens, from the request to the last byte of their HTML.

use crate::{
    listings::{Timed, timed},
    load::Stage,
    support::{http_client, v1},
};

/// The slowest screen of the first endpoint's owner, and the slowest first call of any.
pub async fn slowest_screen(stage: &Stage) -> (String, Timed) {
    let (api, id, client) = (&stage.server, &stage.endpoints[0], http_client());
    let request = v1::CreatePortalLinkRequest { owner: "owner-0".into(), ..Default::default() };
    let link = api.tokens().create_portal_link(request).await.unwrap().into_inner().url;
    let (root, token) = link.split_once("#token=").unwrap();
    let oldest = v1::ListDeliveriesRequest {
        endpoint_id: id.clone(),
        oldest_first: true,
        ..Default::default()
    };
    let oldest =
        api.deliveries().list_deliveries(oldest).await.unwrap().into_inner().deliveries.remove(0);

    let plain = ["endpoints", "add", "log", "recover", "catalogue", "activity"].map(String::from);
    let logs = [
        "state=failed",
        "event_types=order.rare",
        "search=order+4711",
        "search=nothing",
        "search=orders",
        "end_time=2020-01-01T00:00:00Z",
    ];
    let named = [
        format!("endpoints/{id}"),
        format!("endpoints/{id}/edit"),
        format!("log/{}", oldest.id),
        format!("log?search={}", oldest.event.unwrap().id),
    ];
    let mut times = Vec::new();
    for address in plain.into_iter().chain(logs.map(|it| format!("log?{it}"))).chain(named) {
        let get = async || {
            let response = client.get(format!("{root}screens/{address}")).bearer_auth(token).send();
            response.await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
        };
        times.push((address.clone(), timed(get).await));
    }
    Timed::slowest(times)
}
