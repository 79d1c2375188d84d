//! Builds programs that are linked with the library.

use super::{Finished, Sandbox, Telemetry, repository};

/// What `rankspan libs WHAT` prints.
pub fn libs(sandbox: &Sandbox, what: &str) -> String {
    let line = Finished::of(&mut sandbox.rankspan(&format!("libs {what}"))).expect_code(0).stdout;
    assert_eq!(line.lines().count(), 1);
    line.trim().into()
}

/// Makes `app`. In `words`, a leading `@` stands for the folder of the test programs.
pub fn build(sandbox: &Sandbox, compiler: &str, words: &str) {
    let words = words.split_whitespace().map(|word| match word.strip_prefix('@') {
        Some(name) => repository().join("tests/programs").join(name),
        None => word.into(),
    });
    let mut command = sandbox.command(compiler);
    Finished::of(command.args(["-Wall", "-Wextra", "-Werror", "-o", "app"]).args(words))
        .expect_code(0);
}

/// `rankspan run --sample all -- WORDS`
pub fn trace(sandbox: &Sandbox, words: &str) -> (Telemetry, Finished) {
    sandbox.export("run --sample all", |run| run.arg("--").args(words.split(' ')))
}
