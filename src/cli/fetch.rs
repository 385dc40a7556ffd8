//! `pqfs fetch`.

use std::process::ExitCode;
use std::time::Instant;

use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::failure::Failure;
use super::plan::{Extent, PlanArgs};
use super::progress;
use super::text::{Format, bytes};
use crate::api::{Cost, block_on};

/// Download a selection, so that its query runs offline
#[derive(clap::Args)]
pub(super) struct Args {
    /// Keep it from eviction until it is unpinned, or changes at the origin
    #[arg(long)]
    pin: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    plan: PlanArgs,
}

#[derive(Serialize)]
struct Report {
    /// As it stands afterwards.
    #[serde(flatten)]
    cost: Cost,
    fetched_bytes: u64,
    pinned: bool,
    #[serde(flatten)]
    extent: Extent,
}

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let began = Instant::now();
    let (dataset, mut plan) = args.plan.plan()?;
    let bar = progress::bar(plan.missing_bytes());
    let finished = block_on(async || {
        let advance = |bytes| bar.inc(bytes);
        tokio::select! {
            done = plan.carry_out(args.pin, &advance) => done.map(|()| true),
            Ok(()) = interrupted() => Ok(false),
        }
    });
    let fetched_bytes = dataset.fetched_bytes();
    bar.finish_and_clear();
    dataset.flush();
    if !finished? {
        let missing = bytes(plan.missing_bytes());
        return Err(Failure::new(format!("interrupted with {missing} to go; run the same command to resume")));
    }
    let report = Report { cost: plan.cost(), fetched_bytes, pinned: args.pin, extent: Extent::of(&plan) };
    args.format.print(&report, || {
        let (fetched, seconds) = (bytes(fetched_bytes), began.elapsed().as_secs_f64());
        let (needed, state) = (bytes(report.cost.needed_bytes), if args.pin { "pinned" } else { "held" });
        vec![format!("fetched {fetched} in {seconds:.1} s; {needed} {state}: {}", report.extent.line())]
    })
}

pub(super) async fn interrupted() -> std::io::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
