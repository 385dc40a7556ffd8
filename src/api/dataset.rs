//! The files that some targets name, each at one version.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::walk::{self, VersionedTable};
use super::{Error, Options, PARALLEL_FILES, Plan, Reach, RemoteFile, Selection, block_on};
use crate::cache::Cache;
use crate::origin::{Shape, Source};
use crate::pager::Store;

/// A file, folder or glob, and how to reach it.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) source: Source,
    /// A path below the source, which may hold wildcards; or empty.
    pub(crate) below: String,
    pub(crate) options: Options,
}

impl Target {
    pub(crate) fn parse(url: &str, options: &Options) -> Result<Self, Error> {
        let (whole, options) = (Source::parse(url)?, options.clone());
        // The origin is opened on the last folder before the first wildcard.
        let wild = whole.root().split('/').skip_while(|part| !walk::has_wildcards(part)).collect::<Vec<_>>().join("/");
        Ok(match url.trim_end_matches('/').strip_suffix(&wild).filter(|_| !wild.is_empty()).map(Source::parse) {
            Some(Ok(source)) => Self { source, below: wild, options },
            _ => Self { source: whole, below: String::new(), options },
        })
    }

    pub(super) fn key(&self) -> String {
        [self.source.root(), &self.below].join("/").trim_matches('/').to_owned()
    }

    pub(super) fn is_written_as_folder(&self) -> bool {
        self.below.is_empty() && self.source.shape() == Shape::Folder
    }
}

/// A file, or the files of a folder or glob, at the versions that they had when it was opened.
pub struct Dataset {
    files: Vec<RemoteFile>,
    pub(crate) versioned_tables: BTreeSet<VersionedTable>,
    pub(crate) caches: Vec<Arc<Cache>>,
}

impl Dataset {
    /// Lists `source`: an `s3://`, `gs://`, `az://`, `hf://`, `http(s)://` or `file://` URL, perhaps with wildcards.
    ///
    /// While the origin cannot be reached, or with [`Options::offline`], the last saved listing stands in.
    pub fn open(source: &str, options: &Options) -> Result<Self, Error> {
        Self::of(&[Target::parse(source, options)?])
    }

    /// The files of all targets, in the targets' order and each once.
    pub(crate) fn of(targets: &[Target]) -> Result<Self, Error> {
        block_on(async || {
            let (mut opened, mut stores) = (Opened::default(), Vec::new());
            for target in targets {
                stores.push(opened.store(target).await?);
            }
            let walks = stores.iter().zip(targets).map(|(store, target)| walk::expand(store, target));
            let walked: Vec<_> = stream::iter(walks).buffered(PARALLEL_FILES).try_collect().await?;
            let (mut files, mut versioned_tables, mut seen) = (Vec::new(), BTreeSet::new(), HashSet::new());
            for found in walked {
                versioned_tables.extend(found.versioned_tables);
                files.extend(found.files.into_iter().filter(|file| seen.insert(Arc::as_ptr(&file.file.cached).addr())));
            }
            Ok(Self { files, versioned_tables, caches: opened.caches.into_values().collect() })
        })
    }

    /// Every file, Parquet or not, in name order.
    pub fn files(&self) -> &[RemoteFile] {
        &self.files
    }

    /// Works out which bytes a selection needs. It fetches the footers of the files that their paths do not rule out.
    pub fn plan(&self, selection: &Selection) -> Result<Plan, Error> {
        let selection = selection.parse()?;
        block_on(async || Plan::new(self.files.iter(), &selection, Reach::Chunks).await)
    }

    /// All that has come from the origins since it was opened, footers included.
    pub(crate) fn fetched_bytes(&self) -> u64 {
        let stores: HashMap<_, _> = self.files.iter().map(|file| (Arc::as_ptr(&file.store), &file.store)).collect();
        stores.values().map(|store| store.usage().fetched_bytes).sum()
    }

    /// Commits what has been fetched, and saves the listings.
    pub(crate) fn flush(&self) {
        self.caches.iter().for_each(|cache| cache.flush());
    }
}

impl Drop for Dataset {
    fn drop(&mut self) {
        self.flush();
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(&self.files).finish()
    }
}

/// So that ten thousand URLs in one bucket share a client.
#[derive(Default)]
struct Opened {
    caches: HashMap<PathBuf, Arc<Cache>>,
    stores: HashMap<(PathBuf, String, String), Arc<Store>>,
}

impl Opened {
    async fn store(&mut self, Target { source, options, .. }: &Target) -> Result<Arc<Store>, Error> {
        let cache = options.open_cache()?;
        let folder = cache.folder().to_owned();
        self.caches.insert(folder.clone(), cache.clone());
        let shared = source.namespace().map(|namespace| (folder, namespace, format!("{:?}", options.origin)));
        if let Some(store) = shared.as_ref().and_then(|key| self.stores.get(key)) {
            return Ok(store.clone());
        }
        let store = Store::open(source, &options.origin, cache).await?;
        self.stores.extend(shared.map(|key| (key, store.clone())));
        Ok(store)
    }
}
