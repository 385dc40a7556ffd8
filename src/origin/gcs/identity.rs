//! Google's application default credentials: a token in a variable, a key file, gcloud's login, or the instance's own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, Request};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::origin::credentials::oauth::{self, Token};
use crate::origin::credentials::{Lease, failed};
use crate::origin::fault::Fault;
use crate::origin::http::{self, Client};
use crate::origin::options::{is_true, variable};

const TOKEN_URI: &str = "https://oauth2.googleapis.com/token";
const READ_ONLY: &str = "https://www.googleapis.com/auth/devstorage.read_only";
/// What it takes to act as another account.
const WHOLE_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";

pub(super) async fn find(http: Arc<Client>, endpoint: String, wait: Duration) -> Result<Lease<String>, Fault> {
    if let Some(token) = variable(&["GOOGLE_OAUTH_ACCESS_TOKEN", "GOOGLE_BEARER_TOKEN"]) {
        return Ok(Lease::found(token, None, "GOOGLE_OAUTH_ACCESS_TOKEN"));
    }
    if let Some((place, text)) = key_file() {
        let token = async { redeem(&http, &text?).await }.await.map_err(|fault| failed(&place, &fault))?;
        return Ok(Lease::found(token.text, token.expires, place));
    }
    let mut places = vec!["GOOGLE_APPLICATION_CREDENTIALS", "gcloud's application default login"];
    let disabled = is_true("NO_GCE_CHECK");
    // By address, since looking up the service's name is slow where it does not exist.
    let default = oauth::deserves_identity(&endpoint).then(|| "169.254.169.254".to_owned());
    if let Some(host) = variable(&["GCE_METADATA_HOST", "GCE_METADATA_IP"]).or(default).filter(|_| !disabled) {
        let place = "the instance's service account";
        let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
        let mut request = Request::new(Method::GET, http::parse_url(&url)?);
        request.headers_mut().insert("metadata-flavor", HeaderValue::from_static("Google"));
        places.push(place);
        return Ok(match oauth::fetch(&http, request, Some(wait)).await {
            Ok(token) => Lease::found(token.text, token.expires, place),
            Err(fault) => Lease::nothing(&places).after(Some(fault)),
        });
    }
    Ok(Lease::nothing(&places))
}

/// Where a credential document is, and its text.
fn key_file() -> Option<(String, Result<String, Fault>)> {
    if let Some(text) = variable(&["GOOGLE_SERVICE_ACCOUNT_KEY"]) {
        return Some(("GOOGLE_SERVICE_ACCOUNT_KEY".to_owned(), Ok(text)));
    }
    for name in ["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH"] {
        match variable(&[name]) {
            // A key pasted in place of its path must not be quoted in an error.
            Some(text) if text.trim_start().starts_with('{') => return Some((name.to_owned(), Ok(text))),
            Some(path) => return Some((name.to_owned(), oauth::read_secret(Path::new(&path)))),
            None => {}
        }
    }
    let gcloud = variable(&["CLOUDSDK_CONFIG"]).map(PathBuf::from);
    let path = gcloud.or_else(|| Some(std::env::home_dir()?.join(".config/gcloud")))?;
    let path = path.join("application_default_credentials.json");
    path.exists().then(|| (path.display().to_string(), oauth::read_secret(&path)))
}

async fn redeem(http: &Client, text: &str) -> Result<Token, Fault> {
    let document: Value = serde_json::from_str(text).map_err(|_| Fault::invalid("it is not JSON"))?;
    let Some(url) = document["service_account_impersonation_url"].as_str() else {
        return own_token(http, &document, READ_ONLY).await;
    };
    let source = own_token(http, document.get("source_credentials").unwrap_or(&document), WHOLE_PLATFORM).await?;
    let body = json!({ "scope": [READ_ONLY], "delegates": document["delegates"] });
    let mut request = oauth::post(url, "application/json", body.to_string())?;
    request.headers_mut().extend(http::bearer(&source.text)?);
    oauth::fetch(http, request, None).await
}

async fn own_token(http: &Client, document: &Value, scope: &str) -> Result<Token, Fault> {
    let field = |name: &str| document[name].as_str().ok_or_else(|| Fault::invalid(format!("it has no {name}")));
    let token_uri = field("token_uri").or(field("token_url")).unwrap_or(TOKEN_URI);
    match field("type")? {
        "service_account" => {
            let now = chrono::Utc::now().timestamp();
            let claims = json!({ "iss": field("client_email")?, "scope": scope, "aud": token_uri, "iat": now, "exp": now + 3600 });
            let assertion = sign(&claims, field("private_key")?).ok_or_else(|| Fault::invalid("its key is damaged"))?;
            let form = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
            oauth::post_form(http, token_uri, &form).await
        }
        "authorized_user" => {
            let mut form = vec![("grant_type", "refresh_token")];
            for name in ["client_id", "client_secret", "refresh_token"] {
                form.push((name, field(name)?));
            }
            let token = oauth::post_form(http, token_uri, &form).await;
            token.map_err(|fault| fault.advise("try gcloud auth application-default login"))
        }
        "external_account" => {
            let form = [
                ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
                ("audience", field("audience")?),
                ("scope", scope),
                ("subject_token_type", field("subject_token_type")?),
                ("subject_token", &subject_token(http, &document["credential_source"]).await?),
            ];
            oauth::post_form(http, token_uri, &form).await
        }
        _ => Err(unsupported()),
    }
}

/// The other identity provider's token, for workload identity federation.
async fn subject_token(http: &Client, source: &Value) -> Result<String, Fault> {
    let text = match (source["file"].as_str(), source["url"].as_str()) {
        (Some(path), _) => oauth::read_secret(Path::new(path))?,
        (None, Some(url)) if source["environment_id"].is_null() => {
            let mut request = Request::new(Method::GET, http::parse_url(url)?);
            for (name, value) in source["headers"].as_object().into_iter().flatten() {
                let name =
                    HeaderName::try_from(name).map_err(|_| Fault::invalid("it names a header that HTTP forbids"))?;
                request.headers_mut().insert(name, http::secret(value.as_str().unwrap_or(""))?);
            }
            let body = http.exchange(request, None).await?.success().await?.bytes("token", 1 << 20).await?;
            String::from_utf8_lossy(&body).into_owned()
        }
        _ => return Err(unsupported()),
    };
    let Some(name) = source["format"]["subject_token_field_name"].as_str() else { return Ok(text) };
    let token = serde_json::from_str::<Value>(&text).ok().and_then(|json| json[name].as_str().map(str::to_owned));
    token.ok_or_else(|| Fault::invalid(format!("its credential source has no {name}")))
}

fn unsupported() -> Fault {
    Fault::invalid("pqfs does not know this type of credential; put a token in GOOGLE_OAUTH_ACCESS_TOKEN")
}

/// A JSON web token, signed with RS256.
fn sign(claims: &Value, pem: &str) -> Option<String> {
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        key => RsaKeyPair::from_pkcs8(key.secret_der()),
    };
    let key = key.ok()?;
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let message = format!("{}.{}", encode(br#"{"alg":"RS256","typ":"JWT"}"#), encode(claims.to_string().as_bytes()));
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), message.as_bytes(), &mut signature).ok()?;
    Some(format!("{message}.{}", encode(&signature)))
}
