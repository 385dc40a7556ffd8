//! Listings on the Hub, where a call for each folder would run into the limit of 500 calls in five minutes.
//!
//! A folder is listed recursively at one commit, and that answers for all below it until the revision moves. One that
//! is too large for this is listed by itself, and its children get the same treatment.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::sync::{Mutex, MutexGuard};

use super::Hub;
use crate::origin::fault::Fault;
use crate::origin::http::{self, Reply};
use crate::origin::store::Query;
use crate::origin::{Entry, Listed, Object, Page};

/// At 1,000 names a page, this covers most data sets whole and wastes little on the rest.
const RECURSIVE_PAGES: usize = 5;
/// Even asked without a pause, the revision then takes 150 of the 500 calls.
const COMMIT_LIFETIME: Duration = Duration::from_secs(2);
/// About 50 MiB of names.
const KEPT_ROWS: usize = 250_000;

pub(super) struct Trees {
    lifetime: Duration,
    /// Held across requests, so that folders listed side by side share one.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    commit: String,
    checked: Option<Instant>,
    /// By prefix. `None` marks a folder that is too large to list recursively.
    folders: HashMap<String, Option<Vec<Listed>>>,
    rows: usize,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct Node {
    r#type: String,
    path: String,
    size: Option<u64>,
    oid: Option<String>,
    lfs: Option<Stored>,
}

/// A file that is kept outside Git, which holds only a pointer to it.
#[derive(Deserialize)]
struct Stored {
    oid: String,
    size: u64,
}

impl Trees {
    pub(super) fn new(ttl: Duration) -> Self {
        // Its age adds to that of the listings above, so it takes only a small part of their lifetime.
        Self { lifetime: COMMIT_LIFETIME.min(ttl / 10), known: Mutex::default() }
    }

    /// Whether a key that is no file is a folder.
    pub(super) async fn folder(&self, hub: &Hub, key: &str) -> Result<Entry, Fault> {
        let (mut known, prefix) = (self.current(hub).await?, format!("{key}/"));
        if !known.folders.contains_key(&prefix) {
            if matches!(known.folders.get(key.trim_end_matches(|c| c != '/')), Some(Some(_))) {
                return Err(Fault::not_found("the repository has no such file or folder"));
            }
            known.explore(hub, &prefix).await?;
        }
        Ok(Entry::Folder)
    }

    async fn current(&self, hub: &Hub) -> Result<MutexGuard<'_, Known>, Fault> {
        let mut known = self.known.lock().await;
        if known.checked.is_none_or(|checked| checked.elapsed() >= self.lifetime) {
            known.follow_revision(hub).await?;
        }
        Ok(known)
    }

    /// `None` before the first listing, and while one is on its way.
    pub(super) fn commit(&self) -> Option<String> {
        Some(self.known.try_lock().ok()?.commit.clone()).filter(|commit| !commit.is_empty())
    }

    /// A cursor is the commit, a question mark, and the query of the Hub's link to the next page.
    pub(super) async fn list(&self, hub: &Hub, query: Query<'_>) -> Result<Page, Fault> {
        let (commit, parameters) = match query.cursor.and_then(|cursor| cursor.split_once('?')) {
            Some((commit, parameters)) => (commit.to_owned(), parameters),
            None => {
                let mut known = self.current(hub).await?;
                if !known.folders.contains_key(query.prefix) {
                    known.explore(hub, query.prefix).await?;
                }
                if let Some(Some(entries)) = known.folders.get(query.prefix) {
                    return Ok(Page { entries: entries.clone(), next: None });
                }
                (known.commit.clone(), "")
            }
        };
        let (nodes, next) = page(hub, &commit, query.prefix, parameters).await?;
        let entries = nodes.into_iter().map(row).filter(|(folder, _)| folder == query.prefix).map(|(_, row)| row);
        Ok(Page { entries: entries.collect(), next: next.map(|next| format!("{commit}?{next}")) })
    }
}

impl Known {
    async fn follow_revision(&mut self, hub: &Hub) -> Result<(), Fault> {
        let revision = &hub.repository.revision;
        if revision.len() == 40 && self.commit == *revision {
            return Ok(());
        }
        let url = http::locate(&api(hub, "revision", revision), "", &[("expand", "sha")])?;
        let Revision { sha } = hub.ask(url).await?.json().await?;
        if sha.is_empty() || !sha.chars().all(|c| c.is_ascii_hexdigit()) {
            return Err(Fault::garbled("the reply names no commit; check that the endpoint is a Hub"));
        }
        if sha != self.commit {
            *self = Self { commit: sha, ..Self::default() };
        }
        self.checked = Some(Instant::now());
        Ok(())
    }

    async fn explore(&mut self, hub: &Hub, prefix: &str) -> Result<(), Fault> {
        let mut found = HashMap::from([(prefix.to_owned(), Vec::new())]);
        let mut parameters = Some("recursive=true".to_owned());
        for _ in 0..RECURSIVE_PAGES {
            let Some(current) = parameters else { break };
            let nodes;
            (nodes, parameters) = page(hub, &self.commit, prefix, &current).await?;
            for (folder, row) in nodes.into_iter().map(row).filter(|(folder, _)| folder.starts_with(prefix)) {
                found.entry(folder).or_default().push(row);
            }
        }
        if self.rows > KEPT_ROWS {
            (self.folders, self.rows) = Default::default();
        }
        if parameters.is_some() {
            self.folders.insert(prefix.to_owned(), None);
        } else {
            self.rows += found.values().map(Vec::len).sum::<usize>();
            self.folders.extend(found.into_iter().map(|(folder, rows)| (folder, Some(rows))));
        }
        Ok(())
    }
}

fn api(hub: &Hub, call: &str, revision: &str) -> String {
    let (kind, id) = (hub.repository.kind, &hub.repository.id);
    format!("{}/api/{kind}/{id}/{call}/{}", hub.endpoint, http::encode_component(revision))
}

async fn page(hub: &Hub, commit: &str, prefix: &str, query: &str) -> Result<(Vec<Node>, Option<String>), Fault> {
    let mut url = http::locate(&api(hub, "tree", commit), prefix.trim_end_matches('/'), &[])?;
    url.set_query(Some(query).filter(|query| !query.is_empty()));
    let reply = hub.ask(url).await?;
    let next = next_query(&reply);
    Ok((reply.json().await?, next))
}

/// Only the link's query is used: a mirror's links name the Hub itself, which must not get the mirror's token.
fn next_query(reply: &Reply) -> Option<String> {
    let mut links = reply.header("link")?.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, relation)| relation.replace('"', "").contains("rel=next"))?;
    Some(url.split_once('?').map_or("", |(_, query)| query).to_owned())
}

/// A node's folder, as a prefix, and its row there.
fn row(mut node: Node) -> (String, Listed) {
    let name = node.path.split_off(node.path.rfind('/').map_or(0, |at| at + 1));
    let content = node.lfs.map(|stored| (stored.oid, stored.size)).or(node.oid.zip(node.size));
    let object = content.map(|(hash, len)| Object { len, modified: 0, version: super::version(&hash), ranged: true });
    (node.path, Listed { name, entry: if node.r#type == "directory" { Entry::Folder } else { Entry::File(object) } })
}
