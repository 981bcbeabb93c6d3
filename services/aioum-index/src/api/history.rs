//! What has happened: sessions, ratings, disputes, and each operator's hours.

use std::sync::Arc;

use aioum_core::{Address, SessionId, U256};
use axum::{
    Json,
    extract::{FromRequestParts, Path, Query, State},
    http::request::Parts,
};
use serde::Serialize;

use super::{Answer, Api, Refusal};
use crate::{
    history::{Dispute, Hour, Record, Session, Step},
    store::records::{self, Page, Selection},
};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;

/// `?operator=&client=&before=&limit=`.
pub struct Paging(pub Selection);

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let Query(pairs) =
            Query::<Vec<(String, String)>>::try_from_uri(&request.uri).map_err(Refusal::bad)?;
        let mut selection = Selection { limit: DEFAULT_PAGE, ..Selection::default() };
        for (name, value) in &pairs {
            match (name.as_str(), value.trim()) {
                (_, "") => {}
                ("operator", text) => selection.parent = Some(format!("{:#x}", address(text)?)),
                ("client", text) => selection.client = Some(format!("{:#x}", address(text)?)),
                ("before", text) => {
                    let unknown = |_| Refusal::bad("before must be the `next` of an earlier page");
                    selection.before = Some(text.parse().map_err(unknown)?);
                }
                ("limit", text) => {
                    let limit =
                        text.parse().ok().filter(|limit| (1..=LARGEST_PAGE).contains(limit));
                    let range =
                        || Refusal::bad(format!("the limit must be from 1 to {LARGEST_PAGE}"));
                    selection.limit = limit.ok_or_else(range)?;
                }
                _ => return Err(Refusal::bad("a list takes operator, client, before and limit")),
            }
        }
        Ok(Self(selection))
    }
}

pub fn address(text: &str) -> Result<Address, Refusal> {
    text.trim()
        .to_lowercase()
        .parse()
        .map_err(|_| Refusal::bad("an address is 0x and 40 hex digits"))
}

pub async fn list<R: Record>(
    State(api): State<Arc<Api>>,
    Paging(selection): Paging,
) -> Answer<Page> {
    Ok(Json(api.database.read(move |tx| records::page::<R>(tx, &selection)).await?))
}

pub async fn hours(
    api: State<Arc<Api>>,
    Path(text): Path<String>,
    Paging(selection): Paging,
) -> Answer<Page> {
    let parent = Some(format!("{:#x}", address(&text)?));
    list::<Hour>(api, Paging(Selection { parent, ..selection })).await
}

#[derive(Serialize)]
pub struct Story {
    session: Session,
    dispute: Option<Dispute>,
    steps: Page,
}

pub async fn session(
    State(api): State<Arc<Api>>,
    Path(text): Path<String>,
    Paging(selection): Paging,
) -> Answer<Story> {
    let id = text.trim().parse::<U256>().map(SessionId);
    let id =
        id.map_err(|_| Refusal::bad("a session's id is a decimal number, or 0x and hex digits"))?;
    let story = api.database.read(move |tx| {
        let Some(session) = records::by_id::<Session>(tx, [id])?.pop() else { return Ok(None) };
        let dispute = records::by_id(tx, session.dispute_id)?.pop();
        let steps = records::page::<Step>(
            tx,
            &Selection { parent: Some(session.position.0.to_string()), ..selection },
        )?;
        Ok(Some(Story { session, dispute, steps }))
    });
    story.await?.map(Json).ok_or_else(|| Refusal::missing(format!("session {id}")))
}
