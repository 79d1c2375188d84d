//! `--html`, in a real browser.

use super::{as_lines, import_example, import_ring, requests, ring, text};
use crate::support::{Finished, Sandbox, repository};
use serde_json::{Value, json};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update \
                     --window-size=1200,900 --enable-logging=stderr --dump-dom";

pub fn visit(sandbox: &Sandbox, folder: &str, is_dark: bool) -> Value {
    let seen = open(sandbox, folder, is_dark);
    assert_eq!(seen["timeline"]["isRedrawn"], true);
    seen
}

/// Opens the page of `report WORDS`, and gives what `page_user.js` saw there.
pub fn open(sandbox: &Sandbox, words: &str, is_dark: bool) -> Value {
    text(sandbox, &format!("{words} --html page.html"));
    let read = |path| std::fs::read_to_string(path).unwrap();
    let (page, user) =
        (read(sandbox.path("page.html")), read(repository().join("tests/programs/page_user.js")));
    let visited =
        sandbox.write("visited.html", format!("{page}<script type=module>{user}</script>"));
    let mut chromium = sandbox.command("chromium");
    chromium
        .args(FLAGS.split_whitespace())
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)))
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .arg(visited);
    let finished = Finished::of(&mut chromium).expect_code(0);
    finished.does_not_say(":CONSOLE");
    let encoded =
        finished.stdout.split_once("seen:").and_then(|(_, rest)| rest.split_once(":seen"));
    let seen: Value = serde_json::from_str(
        &percent_encoding::percent_decode_str(encoded.unwrap().0).decode_utf8_lossy(),
    )
    .unwrap();
    assert_eq!(json!([seen["fetched"], seen["isDark"]]), json!([0, is_dark]));
    assert!(seen["contrast"].as_f64() >= Some(4.5), "{}", seen["contrast"]);
    let colours = seen["colours"].as_array().unwrap();
    assert!(
        colours.len() >= 2 && colours.iter().all(|count| count.as_u64() > Some(3)),
        "{colours:?}"
    );
    seen
}

#[track_caller]
fn assert_has(seen: &Value, phrase: &str) {
    assert!(seen.as_str().unwrap().contains(phrase), "no `{phrase}` in {seen}");
}

#[test]
#[ignore = "needs chromium"]
fn the_page_draws_zooms_and_sorts_in_light_and_dark() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "ring", &ring(4, 20, Some(2)));
    for is_dark in [false, true] {
        let seen = visit(&sandbox, "ring", is_dark);
        assert_has(&seen["text"], "Rank 2 is late in 100% of steps");
        assert_eq!(seen["colours"].as_array().unwrap().len(), 3);
        assert_has(&seen["heatTip"], "97% computing");
        assert_has(&seen["timeline"]["tip"], "rank 3: MPI_Recv\n2.01 ms, peer 2, 512 B");
        assert_eq!(seen["timeline"]["whole"], "Showing 3.1 ms of 3.1 ms, with 4 messages.");
        assert_has(&seen["timeline"]["zoomed"], "Showing 1.55 ms of 3.1 ms");
        assert_eq!(seen["table"], json!({"firsts": ["2", "3", "0"], "rows": 4}));
    }
}

#[test]
#[ignore = "needs chromium"]
fn the_page_of_1024_ranks_is_whole_and_small_enough_to_mail() {
    let sandbox = Sandbox::new();
    import_ring(&sandbox, "ring", &ring(1024, 6, Some(777)));
    let seen = visit(&sandbox, "ring", false);
    assert_has(&seen["text"], "Rank 777 is late in 100% of steps");
    assert_has(&seen["timeline"]["whole"], "with 1024 messages");
    assert_eq!(seen["table"], json!({"firsts": ["777", "1023", "0"], "rows": 1024}));
    assert!(sandbox.path("page.html").metadata().unwrap().len() < 2 << 20);
}

#[test]
#[ignore = "needs chromium"]
fn names_from_a_trace_stay_text_in_the_page_and_in_the_terminal() {
    let name = "<!--<script><img src=x onerror=alert(1)>&amp;\"\u{1b}[2J";
    let (sandbox, closing) = (Sandbox::new(), "null</script><b>/* script */");
    import_example(&sandbox, "--out plain");
    let quoted = |text: &str| json!(text).to_string();
    let lines = as_lines(&requests(&sandbox.path("plain")));
    let lines = lines.replace("\"heat.c\"", &quoted(name)).replace("\"node01\"", &quoted(closing));
    sandbox.write("odd/all.jsonl", lines.replace("\"heat\"", &quoted(closing)));
    let seen = visit(&sandbox, "odd", false);
    assert_has(&seen["text"], &format!("Rank 2 on {closing} is late"));
    assert_has(&seen["text"], &format!("BARRIER_WAIT at {name}:59"));
    assert!(!seen["tags"].as_array().unwrap().iter().any(|tag| tag == "img" || tag == "b"));
    let shown = text(&sandbox, "odd");
    assert!(shown.contains("\\u{1b}[2J:59") && !shown.contains('\u{1b}'), "{shown}");
}
