//! The endpoint, region and profile, found where the AWS CLI finds them: flags, then variables, then `~/.aws`.

use std::path::PathBuf;
use std::time::Duration;

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::property::PropertiesKey;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::files::profile_files;
use crate::origin::options::{parse_endpoint, variable};
use crate::origin::{Error, Options};

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) endpoint: Option<String>,
    pub(super) region: String,
    pub(super) virtual_hosts: bool,
    pub(super) fips: bool,
    pub(super) dual_stack: bool,
    pub(super) requester_pays: bool,
    pub(super) metadata_timeout: Duration,
    pub(super) ca_bundle: Option<PathBuf>,
    pub(super) profile: String,
    /// `--profile` was given, which outranks credentials in variables.
    pub(super) profile_first: bool,
}

impl Settings {
    pub(super) async fn load(options: &Options) -> Result<Self, Error> {
        let named = options.profile.clone().or_else(|| variable(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]));
        let name = named.clone().unwrap_or_else(|| "default".to_owned());
        let profiles = load_profiles(&name).await?;
        if named.is_some() && profiles.get_profile(&name).is_none() {
            return Err(Error::invalid(format!("there is no profile '{name}' in ~/.aws/config or ~/.aws/credentials")));
        }
        let setting = |key: &str| profiles.get(key).filter(|value| !value.is_empty()).map(str::to_owned);
        let lookup = |variables: &[&str], key: &str| variable(variables).or_else(|| setting(key));
        let flag = |key: &str| {
            lookup(&[&format!("AWS_{}", key.to_uppercase())], key)
                .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        };
        let configured = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"])
            .or_else(|| service_endpoint(&profiles))
            .or_else(|| setting("endpoint_url"))
            .filter(|_| !flag("ignore_configured_endpoint_urls"));
        let region = options.region.clone().or_else(|| lookup(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region"));
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        if !is_region(&region) {
            return Err(Error::invalid(format!("'{region}' is not a region; write it like eu-west-1")));
        }
        let is_virtual = |line: &str| line.replace([' ', '\t'], "") == "addressing_style=virtual";
        let payer = variable(&["AWS_REQUEST_PAYER"]).map(|payer| payer.to_ascii_lowercase());
        let timeout = lookup(&["AWS_METADATA_SERVICE_TIMEOUT"], "metadata_service_timeout");
        Ok(Self {
            endpoint: options.endpoint.clone().or(configured).as_deref().map(parse_endpoint).transpose()?,
            region,
            virtual_hosts: setting("s3").is_some_and(|nested| nested.lines().any(is_virtual)),
            fips: flag("use_fips_endpoint"),
            dual_stack: flag("use_dualstack_endpoint"),
            metadata_timeout: Duration::from_secs(timeout.and_then(|seconds| seconds.trim().parse().ok()).unwrap_or(0)),
            requester_pays: options.requester_pays || matches!(payer.as_deref(), Some("requester" | "true")),
            ca_bundle: options.ca_bundle.clone().or_else(|| lookup(&["AWS_CA_BUNDLE"], "ca_bundle").map(Into::into)),
            profile: name,
            profile_first: options.profile.is_some(),
        })
    }
}

/// The SDK's own warnings are kept out of the log, since they quote lines of the files.
async fn load_profiles(name: &str) -> Result<ProfileSet, Error> {
    let (fs, env, files) = (Default::default(), Default::default(), profile_files());
    let load = aws_config::profile::load(&fs, &env, &files, Some(name.to_owned().into()));
    load.with_subscriber(NoSubscriber::new()).await.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        let place = cause.lines().next().unwrap_or("").trim_end_matches(':');
        Error::invalid(format!("cannot use the AWS configuration: {place}"))
    })
}

fn service_endpoint(profiles: &ProfileSet) -> Option<String> {
    let section = PropertiesKey::builder().section_key("services").section_name(profiles.get("services")?);
    let key = section.property_name("s3").sub_property_name("endpoint_url").build().ok()?;
    profiles.other_sections().get(&key).cloned()
}

/// A region becomes part of a host name, so one that an origin names must not be able to change the domain.
pub(super) fn is_region(name: &str) -> bool {
    (1..=63).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}
