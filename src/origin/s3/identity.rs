//! AWS credentials, from the places that the AWS CLI tries. Each search reads the files anew, so a rotated key or a
//! fresh `aws sso login` reaches a running mount.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region, imds};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use object_store::aws::AwsCredential;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::files::profile_files;
use super::settings::Settings;
use super::transport::Transport;
use crate::origin::credentials::{GLANCE, Lease, failed};
use crate::origin::fault::Fault;
use crate::origin::http::{self, Client};
use crate::origin::options::{is_true, variable};

const VARIABLES: &str = "AWS_ACCESS_KEY_ID";

type Found = Result<Option<Lease<AwsCredential>>, Fault>;

pub(super) async fn find(
    settings: Arc<Settings>,
    http: Arc<Client>,
    wait: Duration,
) -> Result<Lease<AwsCredential>, Fault> {
    if let Some(key_id) = variable(&[VARIABLES]).filter(|_| !settings.profile_first) {
        let unset = || failed(VARIABLES, &Fault::invalid("AWS_SECRET_ACCESS_KEY is not set"));
        let secret = variable(&["AWS_SECRET_ACCESS_KEY"]).ok_or_else(unset)?;
        let token = variable(&["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"]);
        return Ok(Lease::found(credential(&key_id, &secret, token.as_deref())?, None, VARIABLES));
    }
    // The SDK's own log lines quote replies and the output of programs.
    ask_providers(&settings, Transport::new(http), wait).with_subscriber(NoSubscriber::new()).await
}

async fn ask_providers(
    settings: &Settings,
    transport: Transport,
    wait: Duration,
) -> Result<Lease<AwsCredential>, Fault> {
    let config = ProviderConfig::without_region()
        .with_region(Some(Region::new(settings.region.clone())))
        .with_behavior_version(Some(BehaviorVersion::latest()))
        .with_use_fips(Some(settings.fips))
        .with_use_dual_stack(Some(settings.dual_stack))
        .with_retry_config(RetryConfig::disabled())
        .with_http_client(transport.clone());
    let mut search = Search { transport, places: Vec::new() };
    if !settings.profile_first {
        search.places.push(VARIABLES.to_owned());
        let identity = WebIdentityTokenCredentialsProvider::builder().configure(&config).build();
        if let Some(lease) = search.ask("AWS_WEB_IDENTITY_TOKEN_FILE", identity).await? {
            return Ok(lease);
        }
    }
    let profile = ProfileFileCredentialsProvider::builder().configure(&config).profile_files(profile_files());
    let place = format!("profile '{}' in ~/.aws", settings.profile);
    if let Some(lease) = search.ask(&place, profile.profile_name(&settings.profile).build()).await? {
        return Ok(lease);
    }
    let container = EcsCredentialsProvider::builder().configure(&config).build();
    if let Some(lease) = search.ask("the container's role", container).await? {
        return Ok(lease);
    }
    if is_true("AWS_EC2_METADATA_DISABLED") {
        search.places.push("nor the instance's role (AWS_EC2_METADATA_DISABLED is set)".to_owned());
        return Ok(Lease::nothing(&search.places));
    }
    let place = "the instance's role";
    search.places.push(place.to_owned());
    let (wait, insists) = (wait.max(settings.metadata_timeout), wait > GLANCE);
    let mut ways = vec![(search.transport.clone(), wait)];
    // In a container one hop too far for a session token, the AWS CLI gets by without one.
    ways.extend((insists && !is_true("AWS_EC2_METADATA_V1_DISABLED")).then(|| (search.transport.tokenless(), GLANCE)));
    let mut fault = None;
    for (transport, wait) in ways {
        let config = config.clone().with_http_client(transport.clone());
        let client = imds::Client::builder().configure(&config).max_attempts(1).read_timeout(wait).build();
        let instance = ImdsCredentialsProvider::builder().configure(&config).imds_client(client).build();
        // On a machine that is not in EC2, anything may answer at that address, or nothing.
        if let Ok(found) = instance.provide_credentials().await {
            return lease(&found, place);
        }
        fault = fault.or(transport.take_fault());
    }
    Ok(Lease::nothing(&search.places).after(fault))
}

fn lease(found: &Credentials, place: &str) -> Result<Lease<AwsCredential>, Fault> {
    let value = credential(found.access_key_id(), found.secret_access_key(), found.session_token())?;
    Ok(Lease::found(value, found.expiry(), place))
}

struct Search {
    transport: Transport,
    places: Vec<String>,
}

impl Search {
    async fn ask(&mut self, place: &str, provider: impl ProvideCredentials) -> Found {
        self.places.push(place.to_owned());
        match provider.provide_credentials().await {
            Ok(found) => lease(&found, place).map(Some),
            Err(CredentialsError::CredentialsNotLoaded(_)) => Ok(None),
            Err(error) => Err(failed(place, &self.transport.take_fault().unwrap_or_else(|| describe(&error)))),
        }
    }
}

/// The innermost causes, short of what a `credential_process` printed, which may be secret.
fn describe(error: &CredentialsError) -> Fault {
    let causes = std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    let causes: Vec<_> = causes.filter(|cause| !cause.starts_with("an error occurred")).collect();
    let text = causes.join(": ");
    let text =
        [". Stderr:", ", could not parse", "\n"].iter().fold(&*text, |text, end| text.split(end).next().unwrap_or(""));
    let fault = Fault::invalid(text);
    if text.to_lowercase().contains("sso") { fault.advise("try aws sso login") } else { fault }
}

fn credential(key_id: &str, secret: &str, token: Option<&str>) -> Result<AwsCredential, Fault> {
    let (key_id, token) = (key_id.trim(), token.map(str::trim).filter(|token| !token.is_empty()));
    // The signer panics on text that a header cannot hold.
    for text in [Some(key_id), token].into_iter().flatten() {
        http::secret(text)?.to_str().map_err(|_| Fault::invalid("an AWS key or token holds text that is not ASCII"))?;
    }
    Ok(AwsCredential {
        key_id: key_id.to_owned(),
        secret_key: secret.trim().to_owned(),
        token: token.map(str::to_owned),
    })
}
