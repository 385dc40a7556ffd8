//! Azure credentials: a key, a SAS, a service principal, a managed identity, or the Azure CLI's login.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use object_store::azure::{AzureAccessKey, AzureCredential, split_sas};
use reqwest::header::HeaderValue;
use reqwest::{Method, Request};

use super::account::Account;
use crate::origin::credentials::oauth::{self, Token};
use crate::origin::credentials::{Lease, failed};
use crate::origin::fault::Fault;
use crate::origin::http::{self, Client};
use crate::origin::options::variable;

const RESOURCE: &str = "https://storage.azure.com/";

pub(super) async fn find(account: Arc<Account>, http: Arc<Client>) -> Result<Lease<AzureCredential>, Fault> {
    let bearer = |token: Token, place| Lease::found(AzureCredential::BearerToken(token.text), token.expires, place);
    if let Some((key, place)) = &account.key {
        let unfit = |why| failed(place, &Fault::invalid(why));
        if account.name.is_empty() || !account.name.chars().all(|c| c.is_ascii_graphic()) {
            return Err(unfit("a key needs its account's name in AZURE_STORAGE_ACCOUNT_NAME"));
        }
        let key = AzureAccessKey::try_new(key.trim()).map_err(|_| unfit("the key is not Base64"))?;
        return Ok(Lease::found(AzureCredential::AccessKey(key), None, *place));
    }
    if let Some((sas, place)) = &account.sas {
        let pairs =
            split_sas(sas.trim()).map_err(|_| failed(place, &Fault::invalid("the SAS is not a query string")))?;
        return Ok(Lease::found(AzureCredential::SASToken(pairs), None, *place));
    }
    if let Some(text) = variable(&["AZURE_STORAGE_TOKEN"]) {
        return Ok(bearer(Token { text, expires: None }, "AZURE_STORAGE_TOKEN"));
    }
    if let Some(token) = service_principal(&http).await.map_err(|fault| failed("AZURE_CLIENT_ID", &fault))? {
        return Ok(bearer(token, "AZURE_CLIENT_ID"));
    }
    let mut places = vec![
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AZURE_STORAGE_SAS_TOKEN",
        "AZURE_STORAGE_CONNECTION_STRING",
        "AZURE_CLIENT_ID",
    ];
    // Microsoft's libraries narrow their search with this variable, to a group or to one kind.
    let chosen = variable(&["AZURE_TOKEN_CREDENTIALS"]).map(|chosen| chosen.trim().to_ascii_lowercase());
    let allowed = |names: [&str; 2]| chosen.as_deref().is_none_or(|chosen| names.contains(&chosen));
    let unasked = oauth::deserves_identity(&account.endpoint);
    if let Some(request) = identity_request(unasked)?.filter(|_| allowed(["prod", "managedidentitycredential"])) {
        let place = "the machine's managed identity";
        if let Ok(token) = oauth::fetch(&http, request, Some(oauth::METADATA_TIMEOUT * 2)).await {
            return Ok(bearer(token, place));
        }
        places.push(place);
    }
    if allowed(["dev", "azureclicredential"]) && (unasked || chosen.is_some()) {
        if let Some(token) = command_line_login().await {
            return Ok(bearer(token, "az login"));
        }
        places.push("az login");
    }
    Ok(Lease::nothing(&places))
}

/// With a secret, or with the federated token that AKS provides.
async fn service_principal(http: &Client) -> Result<Option<Token>, Fault> {
    let own = |name: &str| variable(&[&format!("AZURE_{name}"), &format!("AZURE_STORAGE_{name}")]);
    let (Some(client), Some(tenant)) = (own("CLIENT_ID"), own("TENANT_ID")) else { return Ok(None) };
    let (name, proof) = match (own("CLIENT_SECRET"), own("FEDERATED_TOKEN_FILE")) {
        (Some(secret), _) => ("client_secret", secret),
        (None, Some(path)) => ("client_assertion", oauth::read_secret(Path::new(&path))?),
        (None, None) => return Ok(None),
    };
    let scope = format!("{RESOURCE}.default");
    let mut form =
        vec![("grant_type", "client_credentials"), ("client_id", &client), ("scope", &scope), (name, &proof)];
    if name == "client_assertion" {
        form.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"));
    }
    let authority = own("AUTHORITY_HOST").unwrap_or_else(|| "login.microsoftonline.com".to_owned());
    let authority = crate::origin::options::parse_endpoint(&authority)?;
    let url = format!("{authority}/{}/oauth2/v2.0/token", http::encode_component(&tenant));
    oauth::post_form(http, &url, &form).await.map(Some)
}

/// To the service that App Service names, or else to a virtual machine's.
fn identity_request(unasked: bool) -> Result<Option<Request>, Fault> {
    let machine =
        variable(&["AZURE_POD_IDENTITY_AUTHORITY_HOST"]).or(unasked.then(|| "http://169.254.169.254".to_owned()));
    let (endpoint, version) = match (variable(&["IDENTITY_ENDPOINT"]), machine) {
        (Some(endpoint), _) => (endpoint, "2019-08-01"),
        (None, Some(host)) => (format!("{}/metadata/identity/oauth2/token", host.trim_end_matches('/')), "2018-02-01"),
        (None, None) => return Ok(None),
    };
    let client = variable(&["AZURE_CLIENT_ID"]);
    let mut query = vec![("api-version", version), ("resource", RESOURCE)];
    query.extend(client.as_deref().map(|client| ("client_id", client)));
    let mut request = Request::new(Method::GET, http::locate(&endpoint, "", &query)?);
    request.headers_mut().insert("metadata", HeaderValue::from_static("true"));
    if let Some(proof) = variable(&["IDENTITY_HEADER"]) {
        request.headers_mut().insert("x-identity-header", http::secret(&proof)?);
    }
    Ok(Some(request))
}

async fn command_line_login() -> Option<Token> {
    let mut command = tokio::process::Command::new("az");
    command.args(["account", "get-access-token", "--output", "json", "--resource", RESOURCE]);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.ok()?;
    Token::parse(&serde_json::from_slice(&output.stdout).ok()?).ok()
}
