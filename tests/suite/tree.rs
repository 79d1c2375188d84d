//! The repository itself: the order of its modules, and what its pages point to.

use crate::support::{imports, repository};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn files(folder: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    wanted.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn a_module_uses_only_those_below_it_in_the_architecture() {
    let page = std::fs::read_to_string(repository().join("ARCHITECTURE.md")).unwrap();
    let order = Vec::from_iter(
        page.lines()
            .take_while(|line| !line.starts_with("## "))
            .filter_map(|line| line.strip_prefix("| `")?.split_once("` |"))
            .map(|(name, _)| name)
            .skip(1),
    );
    let folders = repository()
        .join("src")
        .read_dir()
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().is_dir());
    let folders =
        BTreeSet::from_iter(folders.map(|entry| entry.file_name().into_string().unwrap()));
    assert_eq!(folders, order.iter().map(|name| name.to_string()).collect());
    for (place, module) in order.iter().enumerate() {
        for (path, text) in files(&repository().join("src").join(module), "rs") {
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            for used in code.flat_map(|line| line.split("crate::").skip(1)) {
                let names = used.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
                let mut names = names.take(if used.starts_with('{') { usize::MAX } else { 1 });
                // The probe is a crate of its own, and has its own `agent`.
                let upward = names.find(|name| order[..place].contains(name) && *module != "probe");
                assert_eq!(upward, None, "in {}", path.display());
            }
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle_but_a_module_and_its_children() {
    let root = repository().join("src");
    let relative = |path: &Path| path.strip_prefix(&root).unwrap().display().to_string();
    let sources = files(&root, "rs").into_iter().map(|(path, text)| (relative(&path), text));
    let cycles = imports::cycles(sources);
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn every_link_between_the_pages_leads_somewhere() {
    let read = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).unwrap());
    let mut pages = files(&repository().join("docs"), "md");
    pages.extend(
        ["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md"]
            .map(|name| read(repository().join(name))),
    );
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (page, text) in pages {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = || {
                read(target.clone())
                    .1
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == section)
            };
            assert!(
                target.exists() && (section.is_empty() || has_section()),
                "{link} in {}",
                page.display()
            );
        }
    }
}

#[test]
fn every_guarantee_names_a_test_that_exists() {
    let sources = ["src", "tests"].map(|folder| files(&repository().join(folder), "rs")).concat();
    let lines = sources.iter().flat_map(|(_, text)| text.lines());
    let functions = String::from_iter(lines.filter(|line| line.trim_start().starts_with("fn ")));
    let page = std::fs::read_to_string(repository().join("docs/guarantees.md")).unwrap();
    let last_cells =
        page.lines().filter_map(|row| Some(row.strip_suffix("` |")?.rsplit_once("| `")?.1));
    let names = Vec::from_iter(last_cells.flat_map(|cell| cell.split("`, `")));
    let missing = Vec::from_iter(names.iter().filter(|name| !functions.contains(**name)));
    assert!(names.len() > 30 && missing.is_empty(), "{missing:?}");
}

#[test]
fn the_generated_grpc_code_is_current() {
    let (proto, out) = (repository().join("proto"), tempfile::tempdir().unwrap());
    let descriptors = protox::compile(["control.proto"], [&proto]).unwrap();
    let generator = tonic_prost_build::configure().build_transport(false).out_dir(out.path());
    generator.compile_fds(descriptors).unwrap();
    let fresh = std::fs::read(out.path().join("rankspan.control.v1.rs")).unwrap();
    let stored = proto.join("control.rs");
    if std::env::var_os("UPDATE_PROTO").is_some() {
        std::fs::write(&stored, &fresh).unwrap();
    }
    assert!(
        std::fs::read(stored).unwrap() == fresh,
        "run: UPDATE_PROTO=1 cargo test --test suite generated_grpc"
    );
}
