//! The spellings of an Azure container: `CONTAINER`, Hadoop's `CONTAINER@HOST`, and DuckDB's `HOST/CONTAINER`.

use std::fmt;

use super::is_plain_name;
use crate::origin::Error;

/// The user's token goes to the host, so it must be one of Microsoft's. Any other takes `--endpoint`.
const DOMAINS: [&str; 4] =
    ["core.windows.net", "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com"];

#[derive(Clone)]
pub(in crate::origin) struct Container {
    pub(in crate::origin) name: String,
    /// The account and its domain, when the source names them.
    pub(in crate::origin) account: Option<(String, &'static str)>,
}

impl Container {
    /// Splits what follows the scheme into the container and the key.
    pub(super) fn parse(rest: &str) -> Result<(Self, &str), Error> {
        let bad =
            || Error::invalid("write az://CONTAINER/PREFIX or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX");
        let (first, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (name, host, key) = match first.split_once('@') {
            Some((name, host)) => (name, Some(host), key),
            None if first.contains('.') => {
                let (name, key) = key.split_once('/').unwrap_or((key, ""));
                (name, Some(first), key)
            }
            None => (first, None, key),
        };
        let account = host.map(|host| account(&host.to_ascii_lowercase()).ok_or_else(bad)).transpose()?;
        if is_plain_name(name) { Ok((Self { name: name.to_owned(), account }, key)) } else { Err(bad()) }
    }
}

fn account(host: &str) -> Option<(String, &'static str)> {
    let (name, service) = host.split_once('.').unwrap_or((host, "blob.core.windows.net"));
    let domain = service.strip_prefix("blob.").or(service.strip_prefix("dfs."))?;
    let domain = DOMAINS.into_iter().find(|known| *known == domain)?;
    is_plain_name(name).then(|| (name.to_owned(), domain))
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.account {
            Some((account, domain)) => write!(f, "abfss://{}@{account}.dfs.{domain}", self.name),
            None => write!(f, "az://{}", self.name),
        }
    }
}
