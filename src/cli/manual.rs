//! `rankspan man` and `rankspan completions`, both made from the help.

use super::print;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use std::io::{self, Write};
use std::process::ExitCode;

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankspan man > ~/.local/share/man/man1/rankspan.1")]
pub struct ManArguments {}

/// Print a shell's completions
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rankspan completions bash > ~/.local/share/bash-completion/completions/rankspan"
)]
pub struct CompletionsArguments {
    shell: Shell,
}

/// Without the commands that only rankspan itself starts, which completions would offer.
fn for_users(all: &Command) -> Command {
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    Command::new("rankspan")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .subcommands(shown.cloned())
}

pub fn completions(arguments: &CompletionsArguments, all: &Command) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut for_users(all), "rankspan", &mut script);
    print(script)?;
    Ok(ExitCode::SUCCESS)
}

/// One page, with a section for each command.
pub fn man(all: &Command) -> anyhow::Result<ExitCode> {
    let (mut top, mut page) = (for_users(all), Vec::new());
    top.build();
    let whole = Man::new(top.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    page.extend(section(".SH DESCRIPTION", |text| whole.render_extra_section(text))?.bytes());
    for command in top.get_subcommands() {
        let part = Man::new(command.clone());
        let heading = format!(".SH RANKSPAN {}", command.get_name().to_uppercase());
        let sections = [
            section(&heading, |text| part.render_synopsis_section(text))?,
            section(".PP", |text| part.render_description_section(text))?,
            section(".PP", |text| part.render_options_section(text))?,
            section(".PP\n.nf", |text| part.render_extra_section(text))? + ".fi\n",
        ];
        page.extend(sections.concat().bytes());
    }
    print(page)?;
    Ok(ExitCode::SUCCESS)
}

/// What `render` writes, with `start` in place of its first heading, and the others one level down.
fn section(start: &str, render: impl Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<String> {
    let mut text = Vec::new();
    render(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let body = text.split_once(".SH ").and_then(|(_, rest)| rest.split_once('\n'));
    Ok(format!("{start}\n{}", body.map_or("", |(_, body)| body).replace("\n.SH ", "\n.SS ")))
}
