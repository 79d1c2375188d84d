//! Every panel's query, against the real Prometheus after real jobs.
//!
//! Grafana does not run here. [`View`] stands in for it, and fills in the variables as it does.

use crate::support::backends::{Collector, Jaeger, Process, Prometheus, deployed, free_address};
use crate::support::mpi::{Mpi, source};
use crate::support::{Finished, Sandbox, eventually, example_traces, repository, unix_ns};
use serde_json::Value;
use std::collections::BTreeSet;

/// `timeInterval` of the data source, in seconds.
const EXPORT_INTERVAL: u64 = 5;
const POINTS_A_PANEL: u64 = 240;
const MOST_SERIES_A_QUERY: usize = 256;
/// These have data only when something is wrong, or when the job is long enough to be sampled.
const MAY_BE_EMPTY: [&str; 4] = ["Findings", "Functions", "Late rank", "Stuck in"];

/// A job and a range of time, as chosen at the top of a dashboard.
struct View<'a> {
    prometheus: &'a Prometheus,
    job: &'a str,
    run: String,
    from: u64,
    to: u64,
}

fn dashboard(name: &str) -> Value {
    let file = deployed(&format!("grafana/dashboards/rankspan-{name}.json"));
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// Each query of a dashboard, with its panel's title.
fn queries(name: &str) -> Vec<(String, Value)> {
    let of_panel = |panel: &Value| {
        let title = panel["title"].as_str().unwrap().to_owned();
        let targets = panel["targets"].as_array().unwrap().clone();
        targets.into_iter().map(move |target| (title.clone(), target))
    };
    dashboard(name)["panels"].as_array().unwrap().iter().flat_map(of_panel).collect()
}

/// The numbers in a series. A histogram gives its count.
fn numbers(series: &Value) -> Vec<f64> {
    let many = ["values", "histograms"].map(|key| series[key].as_array()).into_iter().flatten();
    let points = many.flatten().chain([&series["value"], &series["histogram"]]);
    let text = |point: &Value| point[1].as_str().or(point[1]["count"].as_str())?.parse().ok();
    points.filter_map(text).filter(|number: &f64| number.is_finite()).collect()
}

impl<'a> View<'a> {
    /// Of the last ten minutes, or as someone would look who comes `later` seconds from now.
    fn of(prometheus: &'a Prometheus, job: &'a str, later: u64) -> Self {
        let now = unix_ns() / 1_000_000_000;
        let mut view =
            Self { prometheus, job, run: String::new(), from: now - 600, to: now + 10 + later };
        assert!(view.choices("job").contains(&job.to_owned()));
        [view.run] = view.choices("run").try_into().unwrap();
        view
    }

    fn choices(&self, variable: &str) -> Vec<String> {
        let variables = dashboard("job")["templating"]["list"].take();
        let variable = variables.as_array().unwrap().iter().find(|it| it["name"] == variable);
        let call = self.fill_in(&variable.unwrap()["query"]);
        let query = call.strip_prefix("query_result(").unwrap().strip_suffix(')').unwrap();
        let all = self.series(&serde_json::json!({"expr": query, "instant": true}));
        let only_label = |series: &Value| {
            series["metric"].as_object()?.values().next()?.as_str().map(Into::into)
        };
        all.iter().filter_map(only_label).collect()
    }

    fn step(&self) -> u64 {
        ((self.to - self.from) / POINTS_A_PANEL).max(EXPORT_INTERVAL)
    }

    fn fill_in(&self, query: &Value) -> String {
        let rate_interval = (self.step() + EXPORT_INTERVAL).max(4 * EXPORT_INTERVAL);
        (query.as_str().unwrap().replace("$job", self.job).replace("$run", &self.run))
            .replace("$__range", &format!("{}s", self.to - self.from))
            .replace("$__rate_interval", &format!("{rate_interval}s"))
    }

    fn series(&self, target: &Value) -> Vec<Value> {
        let query = self.fill_in(&target["expr"]);
        let [from, to, step] = [self.from, self.to, self.step()].map(|it| it.to_string());
        let answer = match target["instant"] == true {
            true => self.prometheus.ask("query", &[("query", &query), ("time", &to)]),
            false => {
                let range = [("query", &*query), ("start", &from), ("end", &to), ("step", &step)];
                self.prometheus.ask("query_range", &range)
            }
        };
        let answer = answer.unwrap_or_else(|| panic!("Prometheus refuses {query}"));
        answer["result"].as_array().unwrap().clone()
    }

    /// The first query of a panel: each series under its legend, with its last value.
    fn panel(&self, name: &str, title: &str) -> Vec<(String, f64)> {
        let (_, target) = queries(name).into_iter().find(|(its, _)| its == title).unwrap();
        let shown = self.series(&target).into_iter().map(|series| {
            let mut legend = target["legendFormat"].as_str().unwrap().to_owned();
            for (label, value) in series["metric"].as_object().unwrap() {
                legend = legend.replace(&format!("{{{{{label}}}}}"), value.as_str().unwrap());
            }
            (legend, numbers(&series).pop().unwrap())
        });
        shown.collect()
    }

    /// Every query has data, and not too much. Gives those whose values are not all zero.
    fn check(&self, dashboards: &[&str]) -> BTreeSet<String> {
        let (mut empty, mut telling) = (Vec::new(), BTreeSet::new());
        for name in dashboards {
            for (title, target) in queries(name) {
                let (all, query) = (
                    self.series(&target),
                    format!("{name}/{title}/{}", target["refId"].as_str().unwrap()),
                );
                assert!(all.len() <= MOST_SERIES_A_QUERY, "{query} has {} series", all.len());
                let values = Vec::from_iter(all.iter().flat_map(numbers));
                telling.extend(values.iter().any(|value| *value != 0.0).then(|| query.clone()));
                empty.extend(
                    (values.is_empty() && !MAY_BE_EMPTY.contains(&&*title)).then_some(query),
                );
            }
        }
        assert!(empty.is_empty(), "job {} has no data for {empty:#?}", self.job);
        telling
    }

    #[track_caller]
    fn assert_late_rank(&self, rank: u32) {
        let [(words, lost)] = &self.panel("job", "Late rank")[..] else { panic!("no late rank") };
        assert!(
            words.starts_with(&format!("Rank {rank} on ")) && (0.1..1.0).contains(lost),
            "{words} {lost}"
        );
    }
}

fn run(sandbox: &Sandbox, options: &str, program: &str) -> Finished {
    let mut command = sandbox.rankspan(&format!("run {options} --"));
    command.env("OTEL_METRIC_EXPORT_INTERVAL", "300");
    Finished::of(Mpi::OpenMpi.launch(&mut command, &format!("-n 4 {program}"))).expect_code(0)
}

fn every_panel_has_data(through_collector: bool) {
    let sandbox = Sandbox::new();
    let (jaeger, prometheus) =
        (Jaeger::start(&sandbox, &[]), Prometheus::start(&sandbox, &deployed("prometheus.yaml")));
    let collector = through_collector.then(|| Collector::start(&sandbox, &jaeger, &prometheus));
    let route = match &collector {
        Some(collector) => format!("--endpoint http://{} --protocol grpc", collector.grpc),
        None => format!(
            "--traces-endpoint http://{}/v1/traces --metrics-endpoint {}",
            jaeger.http,
            prometheus.metrics_url()
        ),
    };
    Mpi::OpenMpi.compile(&sandbox, &repository().join("examples/halo.c"), "-O2 -o halo");
    Mpi::OpenMpi.compile(&sandbox, &source("troubles.c"), "");
    run(&sandbox, &format!("{route} --job halo"), "./halo 80");
    run(&sandbox, &format!("{route} --job summed --series node"), "./halo 80");
    run(&sandbox, &format!("{route} --job even"), "./app even 5 200");
    // Its one slow step is longer than a graph's points are apart.
    run(&sandbox, &format!("{route} --job stuck --stuck-after 1s"), "./app hiccup 8 220");
    Mpi::OpenMpi.compile(&sandbox, &source("scenarios.c"), "-Wno-stringop-overflow -o scenes");
    run(&sandbox, &format!("{route} --job lossy --sample 0.000001"), "./scenes noisy");
    let mut import = sandbox.rankspan(&format!("import {route} --job heat --start now"));
    Finished::of(import.args(example_traces())).expect_code(0);

    let mut telling = View::of(&prometheus, "heat", 0).check(&["pgas"]);
    for (job, later) in [("halo", 0), ("halo", 3 * 3600), ("summed", 0)] {
        let view = View::of(&prometheus, job, later);
        telling.extend(view.check(&["job", "communication"]));
        view.assert_late_rank(2);
        let (_, order) =
            queries("job").into_iter().filter(|(title, _)| title == "Findings").nth(1).unwrap();
        let is_late = |it: &Value| {
            it["metric"]["hpc_finding_kind"] == "late_rank" && it["metric"]["hpc_rank"] == "2"
        };
        assert!(view.series(&order).iter().any(is_late));
        assert!(view.panel("job", "Where they wait")[0].0.contains(" at halo.c:"));
        assert_eq!(view.panel("job", "Ranks by time").len(), 4);
        assert!(view.panel("job", "Functions").iter().any(|(name, _)| name == "relax"));
    }
    assert_eq!(View::of(&prometheus, "even", 0).panel("job", "Late rank"), []);
    View::of(&prometheus, "heat", 0).assert_late_rank(2);
    let stuck = View::of(&prometheus, "stuck", 0);
    telling.extend(stuck.check(&["job", "jobs", "health"]));
    assert_eq!(stuck.panel("job", "Stuck ranks")[0].1, 3.0);
    assert_eq!(stuck.choices("job"), ["heat", "lossy", "stuck", "even", "summed", "halo"]);
    assert_eq!(stuck.panel("jobs", "Users").len(), 1);

    telling.extend(View::of(&prometheus, "lossy", 0).check(&["job"]));

    // A query that ends in `or vector(0)` has data even if it is wrong. These are rightly zero.
    let all = ["jobs", "job", "communication", "pgas", "health"].into_iter().flat_map(|name| {
        let of = move |(title, target): (_, Value)| {
            format!("{name}/{title}/{}", target["refId"].as_str().unwrap())
        };
        queries(name).into_iter().map(of)
    });
    let zero = ["jobs/Stuck ranks/A", "health/Time without a source line/A"];
    assert_eq!(
        Vec::from_iter(all.filter(|query| !telling.contains(query) && !zero.contains(&&**query))),
        [""; 0]
    );

    let (_, latency) =
        queries("communication").into_iter().find(|(_, it)| it["exemplar"] == true).unwrap();
    let (trace, _) =
        prometheus.exemplars(&View::of(&prometheus, "halo", 0).fill_in(&latency["expr"])).remove(0);
    eventually("an exemplar's step in Jaeger", || jaeger.trace(&trace));
}

#[test]
#[ignore = "needs Open MPI, jaeger and prometheus"]
fn every_panel_has_data_straight_from_the_agent() {
    every_panel_has_data(false);
}

#[test]
#[ignore = "needs Open MPI, jaeger and prometheus"]
fn every_panel_has_data_through_the_collector() {
    every_panel_has_data(true);
}

#[test]
#[ignore = "needs prometheus"]
fn at_two_thousand_ranks_the_late_one_is_named_and_no_panel_floods() {
    let sandbox = Sandbox::new();
    let prometheus = Prometheus::start(&sandbox, &deployed("prometheus.yaml"));
    sandbox.write("ring.trf", crate::report::ring(2000, 3, Some(1777)));
    for series in ["rank", "node"] {
        let options = format!(
            "--job {series} --series {series} --sample off --start now --metrics-endpoint {}",
            prometheus.metrics_url()
        );
        Finished::of(&mut sandbox.rankspan(&format!("import ring.trf {options}"))).expect_code(0);
        let view = View::of(&prometheus, series, 0);
        view.assert_late_rank(1777);
        assert!(view.panel("job", "Ranks by time").iter().any(|(rank, _)| rank == "1777"));
        for (title, target) in
            ["jobs", "job", "communication", "health"].into_iter().flat_map(queries)
        {
            assert!(view.series(&target).len() <= MOST_SERIES_A_QUERY, "{title}");
        }
    }
}

#[test]
#[ignore = "needs prometheus and prom-label-proxy"]
fn behind_the_proxy_each_user_sees_only_their_own_jobs() {
    let sandbox = Sandbox::new();
    let prometheus = Prometheus::start(&sandbox, &deployed("prometheus.yaml"));
    for user in ["ada", "ben"] {
        let options =
            format!("--job of-{user} --start now --metrics-endpoint {}", prometheus.metrics_url());
        let mut import = sandbox.rankspan(&format!("import {options}"));
        import.env("OTEL_RESOURCE_ATTRIBUTES", format!("process.owner={user}"));
        Finished::of(import.args(example_traces())).expect_code(0);
    }
    let (address, mut proxy) = (free_address(), sandbox.command(deployed("per-user")));
    proxy
        .env("PROXY_HTTP", &address)
        .env("PROMETHEUS_URL", format!("http://{}", prometheus.address));
    let _proxy =
        Process::start(&sandbox, &mut proxy, || std::net::TcpStream::connect(&address).is_ok());
    let ask = |user: &str, query: &str| {
        let agent = ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build());
        let request = agent.get(format!("http://{address}/api/v1/query")).query("query", query);
        request
            .header("X-Grafana-User", user)
            .call()
            .map(|mut it| it.body_mut().read_to_string().unwrap())
    };
    let view = View::of(&prometheus, "of-ada", 0);
    let all = ["jobs", "job", "communication", "pgas", "health"].into_iter().flat_map(queries);
    for (title, target) in all {
        let query = view.fill_in(&target["expr"]);
        assert!(!ask("ada", &query).unwrap().contains("ben"), "{title}");
        let of_other = ask("ben", &query).unwrap();
        assert!(!of_other.contains("of-ada") && !of_other.contains(&view.run), "{title}");
    }
    let ranks = "count by (hpc_job_id) (hpc_compute_time_seconds_total)";
    assert!(ask("ada", ranks).unwrap().contains("of-ada") && ask("", ranks).is_err());
}
