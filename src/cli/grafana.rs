//! The link to a job's dashboard.

use crate::export::resource::Run;
use crate::model::say;
use reqwest::Url;
use std::ops::Range;

/// A dashboard's time reaches this far beyond the job's, to take in its first and last metrics.
const LINK_MARGIN_MS: i64 = 10_000;

#[derive(clap::Args)]
pub struct Grafana {
    /// Grafana's address, for a link to the job's dashboard
    #[arg(long, value_name = "URL", value_parser = parse_address)]
    grafana: Option<Url>,
}

fn parse_address(text: &str) -> Result<Url, &'static str> {
    let address = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    address.ok_or("write it like http://grafana:3000")
}

impl Grafana {
    /// Prints the link for a job that is starting, or, given its period, for one that has ended.
    pub fn print_link(&self, run: &Run, period: Option<&Range<u64>>) {
        let Some(mut link) = self.grafana.clone() else { return };
        // Job logs are read by others.
        let _ = (link.set_username(""), link.set_password(None));
        link.set_path(&format!("{}/d/rankspan-job", link.path().trim_end_matches('/')));
        let now = jiff::Timestamp::now().as_millisecond();
        let milliseconds = |ns: u64| (ns / 1_000_000) as i64;
        let start = period.map_or(now, |period| milliseconds(period.start));
        let (from, to) =
            (start - LINK_MARGIN_MS, period.map(|it| milliseconds(it.end) + LINK_MARGIN_MS));
        link.query_pairs_mut().extend_pairs([
            ("var-job", run.job.clone()),
            ("var-run", run.id.clone()),
            ("from", from.to_string()),
            ("to", to.map_or("now".into(), |to| to.to_string())),
        ]);
        say(format_args!("dashboard: {link}"));
    }
}
