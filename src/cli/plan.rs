//! `pqfs plan`, and the planning that `pqfs fetch` shares.

use std::process::ExitCode;

use serde::Serialize;

use super::failure::Failure;
use super::selection::SelectionArgs;
use super::target::TargetArgs;
use super::text::{Format, bytes, count, table};
use crate::api::{Cost, Dataset, Plan, Reach, block_on};
use crate::layout::FooterError;

/// Files named in warnings; the rest are counted.
const MOST_WARNINGS: usize = 3;

/// Say what fetching a selection would cost, reading only footers
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    plan: PlanArgs,
}

#[derive(clap::Args)]
pub(super) struct PlanArgs {
    /// Leave out what engines read beside the selection: tails of all files, bloom filters, slivers and table logs
    #[arg(long)]
    lean: bool,

    #[command(flatten)]
    targets: TargetArgs,

    #[command(flatten)]
    selection: SelectionArgs,
}

impl PlanArgs {
    pub(super) fn plan(&self) -> Result<(Dataset, Plan), Failure> {
        let selection = self.selection.parse()?;
        let dataset = self.targets.open_and_warn()?;
        let reach = if self.lean { Reach::Chunks } else { Reach::Engines };
        let plan = block_on(async || Plan::new(dataset.files().iter(), &selection, reach).await)?;
        for (url, why) in plan.unmapped.iter().take(MOST_WARNINGS) {
            let fate = if *why == FooterError::NotParquet { "left out" } else { "taken whole" };
            tracing::warn!("{url} is {fate}: {why}");
        }
        if let more @ 1.. = plan.unmapped.len().saturating_sub(MOST_WARNINGS) {
            tracing::warn!("the columns of {} cannot be read either", count(more, "more file"));
        }
        Ok((dataset, plan))
    }
}

/// How much of the targets a plan selects.
#[derive(Serialize)]
pub(super) struct Extent {
    files: usize,
    pruned_files: usize,
    row_groups: usize,
    pruned_row_groups: usize,
}

impl Extent {
    pub(super) fn of(plan: &Plan) -> Self {
        let (selected, all) = plan.row_groups();
        let files = plan.parts().count();
        Self { files, pruned_files: plan.pruned, row_groups: selected, pruned_row_groups: all - selected }
    }

    pub(super) fn line(&self) -> String {
        if self.files + self.pruned_files == 0 {
            return "no Parquet file".into();
        }
        let (groups, files) = (count(self.row_groups + self.pruned_row_groups, "row group"), count(self.files, "file"));
        let pruned = (self.pruned_files > 0).then(|| format!("; {} pruned by path", count(self.pruned_files, "file")));
        format!("{} of {groups} in {files}{}", self.row_groups, pruned.unwrap_or_default())
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    total: Cost,
    #[serde(flatten)]
    extent: Extent,
    columns: Vec<Column>,
    other: Cost,
}

#[derive(Serialize)]
struct Column {
    name: String,
    #[serde(flatten)]
    cost: Cost,
}

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let (_dataset, plan) = args.plan.plan()?;
    let (columns, other) = plan.cost_by_column();
    let columns = columns.into_iter().map(|(name, cost)| Column { name: name.to_string(), cost }).collect();
    let report = Report { total: plan.cost(), extent: Extent::of(&plan), columns, other };
    args.format.print(&report, || {
        let row = |name: &str, cost: &Cost| {
            let [needed, held, missing] = [cost.needed_bytes, cost.held_bytes, cost.missing_bytes].map(bytes);
            [name.to_owned(), needed, held, missing, cost.requests.to_string()]
        };
        let head = ["column", "needed", "held", "missing", "requests"].map(String::from);
        let columns = report.columns.iter().map(|column| row(&column.name, &column.cost));
        let foot = [row("(footers, tails)", &report.other), row("total", &report.total)];
        [vec![report.extent.line(), String::new()], table([head].into_iter().chain(columns).chain(foot))].concat()
    })
}
