//! Finds source files that import each other in a circle.

use proc_macro2::{TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use syn::visit::{self, Visit};

/// The segments of a path, or of a module's path from the crate's root.
type Segments = Vec<String>;
type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

#[derive(Default)]
struct Module {
    file: String,
    /// The path that each `use` gives a name to.
    imports: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Every path that the module's code mentions.
    paths: Vec<Segments>,
}

#[derive(Default)]
struct Tree {
    modules: BTreeMap<Segments, Module>,
    current: Segments,
}

/// Each cycle, as `a.rs -> b.rs -> a.rs`. A file comes as its path under `src/` and its text.
pub fn cycles(files: impl IntoIterator<Item = (String, String)>) -> BTreeSet<String> {
    let mut tree = Tree::default();
    for (file, text) in files {
        tree.current = module_of(&file);
        tree.module().file = file;
        tree.visit_file(&syn::parse_file(&text).unwrap());
    }
    // A cycle is allowed only if it goes both down to a child and up to a parent.
    let [mut without_down, mut without_up] = [Graph::new(), Graph::new()];
    for (name, module) in &tree.modules {
        for target in module.paths.iter().filter_map(|path| tree.resolve(name, path, 0)) {
            let (from, to) = (&*module.file, &*tree.modules[&target].file);
            if !module_of(to).starts_with(&module_of(from)) {
                without_down.entry(from).or_default().insert(to);
            }
            if !module_of(from).starts_with(&module_of(to)) {
                without_up.entry(from).or_default().insert(to);
            }
        }
    }
    let graphs = [&without_down, &without_up].into_iter();
    graphs.flat_map(|graph| graph.keys().filter_map(|file| shortest_cycle(graph, file))).collect()
}

fn module_of(file: &str) -> Segments {
    let segments = file.trim_end_matches(".rs").split('/');
    segments.filter(|name| !["mod", "lib"].contains(name)).map(Into::into).collect()
}

fn shortest_cycle(graph: &Graph<'_>, start: &str) -> Option<String> {
    let (mut queue, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(mut path) = queue.pop_front() {
        for next in graph.get(path[path.len() - 1]).into_iter().flatten() {
            if *next == start {
                let first = (0..path.len()).min_by_key(|index| path[*index])?;
                path.rotate_left(first);
                return Some(format!("{} -> {}", path.join(" -> "), path[0]));
            } else if seen.insert(next) {
                queue.push_back([&path[..], &[next]].concat());
            }
        }
    }
    None
}

impl Tree {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    /// The module that defines what `path` names in `scope`. A name from another crate gives `scope`.
    fn resolve(&self, scope: &[String], path: &[String], depth: u32) -> Option<Segments> {
        let module = self.modules.get(scope).filter(|_| depth < 32)?;
        let Some((first, rest)) = path.split_first() else { return Some(scope.into()) };
        let child = [scope, &path[..1]].concat();
        let is_shared = rest.first().is_some_and(|name| name == "buffer" || name == "model");
        let resolve = |scope: &[String], path: &[String]| self.resolve(scope, path, depth + 1);
        match (first.as_str(), module.imports.get(first)) {
            // The probe is a crate of its own, which includes those two modules.
            ("crate", _) if scope.starts_with(&["probe".into()]) && !is_shared => {
                resolve(&scope[..1], rest)
            }
            ("crate", _) => resolve(&[], rest),
            ("self", _) => resolve(scope, rest),
            ("super", _) => resolve(scope.split_last()?.1, rest),
            _ if self.modules.contains_key(&child) => resolve(&child, rest),
            (_, Some(import)) => resolve(scope, &[import, rest].concat()).or(Some(scope.into())),
            _ => {
                // A glob counts as a use of its own module, so only that module's imports matter here.
                let globs = module.globs.iter().filter(|glob| glob[0] != *first);
                let mut sources = globs.filter_map(|glob| self.resolve(scope, glob, depth + 8));
                let source = sources.find(|it| self.modules[it].imports.contains_key(first));
                source.map_or(Some(scope.into()), |source| resolve(&source, path))
            }
        }
    }

    fn add_use(&mut self, mut path: Segments, tree: &syn::UseTree) {
        let (last, name) = match tree {
            syn::UseTree::Path(part) => {
                path.push(part.ident.to_string());
                return self.add_use(path, &part.tree);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.add_use(path.clone(), item));
            }
            syn::UseTree::Glob(_) => {
                self.module().paths.push(path.clone());
                return self.module().globs.push(path);
            }
            syn::UseTree::Name(name) => (&name.ident, None),
            syn::UseTree::Rename(name) => (&name.ident, Some(name.rename.to_string())),
        };
        path.extend((last != "self").then(|| last.to_string()));
        let name = name.unwrap_or_else(|| path[path.len() - 1].clone());
        self.module().paths.push(path.clone());
        self.module().imports.insert(name, path);
    }

    /// A macro's arguments are not parsed, so each run of names joined by `::` counts as a path.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(sign) if sign.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.add_path(std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
        }
        self.add_path(path);
    }

    /// A single name is a local one, or has come through a `use`.
    fn add_path(&mut self, path: Segments) {
        self.module().paths.extend((path.len() > 1).then_some(path));
    }
}

impl Visit<'_> for Tree {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.content.is_some() && item.ident != "tests" {
            let file = self.module().file.clone();
            self.current.push(item.ident.to_string());
            self.module().file = file;
            visit::visit_item_mod(self, item);
            self.current.pop();
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path.segments.iter().map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }
}

#[test]
fn a_cycle_is_found_through_groups_re_exports_inline_paths_and_macros() {
    let with_c = |c: &str| {
        let files = [
            ("lib.rs", "mod m;"),
            ("m/mod.rs", "mod a; mod b; mod c; pub use b::B as Other; pub struct Own(a::A);"),
            ("m/a.rs", "use super::{Other, Own}; pub struct A(Other, Own);"),
            ("m/b.rs", "pub struct B(crate::m::c::C);"),
            ("m/c.rs", c),
        ];
        Vec::from_iter(cycles(files.map(|(file, text)| (file.into(), text.into()))))
    };
    assert_eq!(with_c("pub struct C(super::Own);"), [""; 0]);
    for c in ["use crate::{m::{a::{self}}};", "fn f() { vec![super::a::A]; }", "use super::a::*;"] {
        assert_eq!(with_c(c), ["m/a.rs -> m/b.rs -> m/c.rs -> m/a.rs"], "{c}");
    }
}
