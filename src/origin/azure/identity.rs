//! Azure credentials: a key, a SAS, a service principal, a managed identity, or the Azure CLI's login.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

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

pub(super) async fn find(
    account: Arc<Account>,
    http: Arc<Client>,
    wait: Duration,
) -> Result<Lease<AzureCredential>, Fault> {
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
    let mut fault = None;
    if allowed(["prod", "managedidentitycredential"]) {
        if let Some((request, place)) = hosted_request()? {
            let token = oauth::fetch(&http, request, None).await.map_err(|fault| failed(place, &fault))?;
            return Ok(bearer(token, place));
        }
        if let Some(request) = machine_request(unasked)? {
            let place = "the machine's managed identity";
            // This service fetches a token when it is asked, so it is slower than the other clouds'.
            match oauth::fetch(&http, request, Some(wait + Duration::from_secs(1))).await {
                Ok(token) => return Ok(bearer(token, place)),
                Err(why) => fault = Some(why),
            }
            places.push(place);
        }
    }
    if allowed(["dev", "azureclicredential"]) && (unasked || chosen.is_some()) {
        if let Some(token) = command_line_login().await {
            return Ok(bearer(token, "az login"));
        }
        places.push("az login");
    }
    Ok(Lease::nothing(&places).after(fault))
}

/// With a secret, or with the federated token that AKS provides.
async fn service_principal(http: &Client) -> Result<Option<Token>, Fault> {
    let own = |name: &str| variable(&[&format!("AZURE_{name}"), &format!("AZURE_STORAGE_{name}")]);
    let (Some(client), Some(tenant)) = (own("CLIENT_ID"), own("TENANT_ID")) else { return Ok(None) };
    let (name, proof) = match (own("CLIENT_SECRET"), own("FEDERATED_TOKEN_FILE")) {
        (Some(secret), _) => ("client_secret", secret),
        (None, Some(path)) => ("client_assertion", oauth::read_secret(Path::new(&path))?),
        (None, None) if own("CLIENT_CERTIFICATE_PATH").is_some() => {
            return Err(Fault::invalid("certificates are not supported; use a secret, a federated token or az login"));
        }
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

/// To the service that App Service or Azure ML names, with the variable that does.
fn hosted_request() -> Result<Option<(Request, &'static str)>, Fault> {
    for (place, proof, header, version, client) in [
        ("IDENTITY_ENDPOINT", "IDENTITY_HEADER", "x-identity-header", "2019-08-01", "client_id"),
        ("MSI_ENDPOINT", "MSI_SECRET", "secret", "2017-09-01", "clientid"),
    ] {
        if let (Some(endpoint), Some(proof)) = (variable(&[place]), variable(&[proof])) {
            let mut request = token_request(&endpoint, version, client)?;
            request.headers_mut().insert(header, http::secret(&proof)?);
            return Ok(Some((request, place)));
        }
    }
    Ok(None)
}

fn machine_request(unasked: bool) -> Result<Option<Request>, Fault> {
    let host =
        variable(&["AZURE_POD_IDENTITY_AUTHORITY_HOST"]).or(unasked.then(|| "http://169.254.169.254".to_owned()));
    let endpoint = host.map(|host| format!("{}/metadata/identity/oauth2/token", host.trim_end_matches('/')));
    endpoint.map(|endpoint| token_request(&endpoint, "2018-02-01", "client_id")).transpose()
}

fn token_request(endpoint: &str, version: &str, client_parameter: &str) -> Result<Request, Fault> {
    let client = variable(&["AZURE_CLIENT_ID", "DEFAULT_IDENTITY_CLIENT_ID"]);
    let mut query = vec![("api-version", version), ("resource", RESOURCE)];
    query.extend(client.as_deref().map(|client| (client_parameter, client)));
    let mut request = Request::new(Method::GET, http::locate(endpoint, "", &query)?);
    request.headers_mut().insert("metadata", HeaderValue::from_static("true"));
    Ok(request)
}

async fn command_line_login() -> Option<Token> {
    let mut command = tokio::process::Command::new("az");
    command.args(["account", "get-access-token", "--output", "json", "--resource", RESOURCE]);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.ok()?;
    Token::parse(&serde_json::from_slice(&output.stdout).ok()?).ok()
}
