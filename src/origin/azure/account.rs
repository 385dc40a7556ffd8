//! Which storage account a source means, where it is, and the key or SAS that the environment holds for it.

use crate::origin::options::{parse_endpoint, variable};
use crate::origin::source::Container;
use crate::origin::{Error, Options};

const CONNECTION: &str = "AZURE_STORAGE_CONNECTION_STRING";

pub(super) struct Account {
    pub(super) name: String,
    pub(super) endpoint: String,
    /// Each with the variable that it came from.
    pub(super) key: Option<(String, &'static str)>,
    pub(super) sas: Option<(String, &'static str)>,
}

impl Account {
    pub(super) fn load(container: &Container, options: &Options) -> Result<Self, Error> {
        let connection = variable(&[CONNECTION]).unwrap_or_default();
        let connected = field(&connection, "AccountName").or_else(|| account_at(&field(&connection, "BlobEndpoint")?));
        let configured = variable(&["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]);
        let named = container.account.as_ref().map(|(name, _)| name.clone());
        let name = named.or(configured.clone()).or(connected.clone());
        // What was set for another account must not be sent to this one.
        let in_connection = |part| field(&connection, part).filter(|_| connected.is_none() || connected == name);
        let secret = |names: &[&'static str], part| {
            let mut set = names.iter().filter(|_| configured.is_none() || configured == name);
            let own = set.find_map(|name| Some((variable(&[name])?, *name)));
            own.or_else(|| Some((in_connection(part)?, CONNECTION)))
        };
        let usual =
            name.as_ref().filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')).map(|name| {
                let domain = container.account.as_ref().map(|(_, domain)| (*domain).to_owned());
                let domain = domain.or(in_connection("EndpointSuffix"));
                format!("https://{name}.blob.{}", domain.as_deref().unwrap_or("core.windows.net"))
            });
        let endpoint = options.endpoint_or(&["AZURE_STORAGE_ENDPOINT", "AZURE_STORAGE_SERVICE_ENDPOINT"]);
        let endpoint = endpoint.or(in_connection("BlobEndpoint")).or(usual).ok_or_else(|| {
            Error::invalid(
                "the storage account is not known; set AZURE_STORAGE_ACCOUNT_NAME, or write \
                 abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX",
            )
        })?;
        Ok(Self {
            endpoint: parse_endpoint(&endpoint)?,
            key: secret(&["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_KEY"], "AccountKey"),
            sas: secret(&["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"], "SharedAccessSignature"),
            name: name.unwrap_or_default(),
        })
    }
}

/// A connection string for a SAS names its account only in the endpoint: in the host, or in an emulator's path.
fn account_at(endpoint: &str) -> Option<String> {
    let url = url::Url::parse(endpoint).ok()?;
    let in_path = url.path_segments()?.find(|part| !part.is_empty());
    let host = url.host_str()?;
    host.split('.').next().filter(|_| host.contains(".blob.")).or(in_path).map(str::to_owned)
}

fn field(connection: &str, name: &str) -> Option<String> {
    let mut fields = connection.split(';').filter_map(|field| field.split_once('='));
    fields.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().to_owned())
}
