//! The report as one page that needs nothing else.
//!
//! The page is a fixed shell, scripts, and one block of JSON. The scripts make every element
//! themselves and set names as text, so nothing from a trace is ever read as markup.

mod heat;
mod timeline;

use super::stacks::{self, flame_graph};
use super::{Analysis, basis::Basis, tables, words};
use super::{Finding, Scaling, Topic};
use anyhow::Result;
use heat::HeatMap;
use serde_json::{Value, json};
use std::io::Write;
use timeline::Timeline;

const SHELL: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// The scripts are written as modules, and joined in this order.
const SCRIPTS: [&str; 7] = [
    include_str!("elements.js"),
    include_str!("flame.js"),
    include_str!("grids.js"),
    include_str!("scaling.js"),
    include_str!("timeline.js"),
    include_str!("tables.js"),
    include_str!("page.js"),
];
/// The number of slow steps that the page draws, besides the usual step.
const SLOW_TIMELINES: usize = 3;
/// The kinds of finding whose ranks hold the others up.
const LATENESS: [&str; 6] =
    ["late_rank", "imbalance", "file_io", "tiny_writes", "slowdown", "slow_step"];
/// The most rows of a table.
const MOST_ROWS: usize = 4096;

impl Analysis {
    pub fn write_page(&mut self, out: &mut dyn Write) -> Result<()> {
        let (heat, timelines) = self.pictures()?;
        let report = &self.report;
        let comparison = report.against.as_ref();
        let changed = comparison.into_iter().flat_map(|comparison| comparison.tables());
        let tables = changed.chain(tables::all(report)).map(|table| table.cut_to(MOST_ROWS));
        let traffic = report.profile.traffic.iter().map(|row| (row.from, row.to, row.bytes));
        let card = |it: &Finding| json!({"text": it.text, "basis": it.basis, "evidence": it.evidence, "remedy": it.remedy(report.seconds)});
        let cards = |topic| Vec::from_iter(report.findings_on(topic).map(card));
        let data = json!({
            "headline": report.headline(),
            "run": report.run,
            "coverage": report.coverage_sentences(),
            "version": env!("CARGO_PKG_VERSION"),
            "lateRank": report.late_rank,
            "efficiency": report.profile.efficiency,
            "verdict": report.verdict(),
            "findings": cards(Topic::Job),
            "gaps": cards(Topic::Data),
            "against": comparison.map(|it| json!({"headline": it.headline, "changes": it.changes})),
            "flames": self.flames(),
            "heat": heat,
            "timelines": timelines,
            "traffic": Vec::from_iter(traffic),
            "tables": Vec::from_iter(tables),
        });
        write_with(&data, out)
    }

    /// The flame graph of all ranks, and that of the late ones against the rest.
    fn flames(&self) -> Value {
        let profile = &self.figures.stacks;
        let finding = self
            .report
            .findings
            .iter()
            .find(|it| LATENESS.contains(&it.kind) && !it.ranks.is_empty());
        let compared = finding.and_then(|Finding { ranks: late, .. }| {
            let rest =
                Vec::from_iter(profile.ranks.keys().copied().filter(|rank| !late.contains(rank)));
            let [own, others] = [late, &rest].map(|ranks| stacks::of_ranks(profile, ranks));
            let graph = flame_graph([(&own, late.len()), (&others, rest.len())])
                .filter(|_| !rest.is_empty())?;
            Some(json!({"ranks": words::ranks(late.iter().copied()), "graph": graph}))
        });
        json!({"all": flame_graph([(&stacks::of_ranks(profile, &[]), 1), (&[], 1)]), "late": compared})
    }

    /// The heat map, and the timelines of the usual step and the slowest.
    fn pictures(&mut self) -> Result<(Value, Vec<Timeline>)> {
        let Self { report, figures, steps, usual_step, sampled_period } = self;
        let slowest = report.slowest_steps.iter().take(SLOW_TIMELINES);
        let wanted = usual_step.map(|key| (key, "usual")).into_iter();
        let wanted = Vec::from_iter(wanted.chain(slowest.map(|step| (step.key, "slow"))));
        let (mut heat, mut timelines) = (HeatMap::new(figures, sampled_period.clone()), Vec::new());
        steps.for_each(figures, |step| {
            if step.is_continuation {
                return Ok(());
            }
            let lanes = step.lanes(&figures.sites);
            heat.add_step(&lanes);
            let place = wanted.iter().position(|(key, _)| *key == step.key);
            // A run that is too short to have a usual step shows its first ones.
            let any = (wanted.is_empty() && timelines.len() <= SLOW_TIMELINES).then_some("kept");
            if let Some(role) = place.map(|place| wanted[place].1).or(any) {
                timelines.push((place, Timeline::new(step, &lanes, role, &figures.sites)));
            }
            Ok(())
        })?;
        timelines.sort_by_key(|(place, _)| *place);
        let timelines = timelines.into_iter().map(|(_, timeline)| timeline).collect();
        let mut heat = heat.finish(figures, &steps.clocks);
        if heat["basis"] == json!(Basis::Exact) {
            heat["basis"] = json!(report.basis);
        }
        Ok((heat, timelines))
    }
}

impl Scaling {
    pub fn write_page(&self, out: &mut dyn Write) -> Result<()> {
        let (sentences, tables) = (self.sentences(), self.tables());
        let scaling = json!({"runs": self.runs, "losses": self.losses, "sentences": sentences});
        write_with(&json!({"headline": self.headline, "scaling": scaling, "tables": tables}), out)
    }
}

fn write_with(data: &Value, out: &mut dyn Write) -> Result<()> {
    // Only `<` can end a script element or open a comment in it, and JSON has it only in strings.
    let data = data.to_string().replace('<', "\\u003c") + "</script>";
    let page = SHELL.replace("/* style */", STYLE).replace("/* script */", &script());
    Ok(out.write_all(page.replace("null</script>", &data).as_bytes())?)
}

/// A page without files beside it cannot import, and need not: all names are in one scope.
fn script() -> String {
    let after_imports = |module: &'static str| module.rsplit(".js\";").next().unwrap_or(module);
    SCRIPTS.map(after_imports).concat()
}
