//! Translates rankspan's settings into a runtime's own variables.

use crate::model::mask::Mask;
use crate::model::{Category, Level, Operation, Runtime, settings::Settings, table};
use std::ffi::OsString;
use std::path::Path;

/// What goes before a rank's number in the name of its pipe.
pub const GASNET_FILES: &str = "gasnet.";

pub type Variables = Vec<(&'static str, OsString)>;

fn admits(mask: &Mask, runtime: Runtime, class: &str, category: Category) -> bool {
    mask.admits(&Operation { name: String::new(), runtime, category, class: Some(class.into()) })
}

/// `None` if the masks want nothing of GASNet. A build that does not trace can only count.
pub fn gasnet(settings: &Settings, traces: bool, folder: &Path) -> Option<Variables> {
    let letters = |mask: &Mask| -> String {
        let admitted = table::GASNET
            .iter()
            .filter(|(letter, category)| admits(mask, Runtime::Gasnet, letter, *category));
        admitted.map(|(letter, _)| *letter).collect()
    };
    let (admitted, counted) =
        (letters(&settings.mask), letters(&settings.stats_mask).replace('U', ""));
    let is_verbose = settings.level == Level::Verbose;
    let makes_spans = |letter: &char| match letter {
        'G' | 'P' | 'R' | 'S' | 'W' | 'B' => true,
        'A' => settings.level >= Level::Typical,
        // Every turn of a wait loop writes these, so a mask that takes all does not bring them.
        'L' | 'X' => is_verbose || (settings.level == Level::Typical && !admitted.contains('U')),
        'H' => is_verbose,
        _ => false,
    };
    let mut traced: String = admitted.chars().filter(makes_spans).collect();
    if traced.is_empty() && counted.is_empty() {
        return None;
    }
    // These letters are always needed: B for steps, N for source lines, and O for the members of teams.
    traced = traced.replace('B', "") + "BNO";
    let files = folder.join(format!("{GASNET_FILES}%")).into();
    // An empty mask would be GASNet's default, which is everything. N counts nothing.
    let mut variables =
        vec![("GASNET_STATSMASK", if counted.is_empty() { "N".into() } else { counted.into() })];
    match traces {
        // Without flushing, a quiet rank's last lines would wait for ever, and be lost if it is killed.
        true => variables.extend([
            ("GASNET_TRACEFILE", files),
            ("GASNET_TRACEMASK", traced.into()),
            ("GASNET_TRACEFLUSH", "1".into()),
        ]),
        false => variables.push(("GASNET_STATSFILE", files)),
    }
    Some(variables)
}

/// `None` if the masks want nothing of MPICH's log.
pub fn mpich(settings: &Settings, folder: &Path) -> Option<Variables> {
    let (mask, stats_mask) = (&settings.mask, &settings.stats_mask);
    let either = |class: &str, category| {
        [mask, stats_mask].iter().any(|mask| admits(mask, Runtime::Mpich, class, category))
    };
    let has_routines = Category::ALL.iter().any(|category| either("ROUTINE", *category));
    let is_wanted = |&&(class, category): &&(&str, Category)| match class {
        "ROUTINE" => has_routines,
        "ROUTINE_ENTER" | "ROUTINE_EXIT" => false,
        "ERRHAND" if has_routines => true,
        "CH3_MSG" => either(class, category),
        _ => settings.level == Level::Verbose && admits(mask, Runtime::Mpich, class, category),
    };
    let classes: Vec<_> = table::MPICH.iter().filter(is_wanted).map(|(class, _)| *class).collect();
    let classes = match table::MPICH.len() - classes.len() {
        _ if classes.is_empty() => return None,
        2 => "ALL".into(),
        _ => classes.join(","),
    };
    Some(vec![
        // Rank, thread and process. The last tells when a file has lost its writer.
        ("MPICH_DBG_FILENAME", folder.join("mpich.%d.%t.%p").into()),
        ("MPICH_DBG_CLASS", classes.into()),
        ("MPICH_DBG_LEVEL", settings.level.name().to_uppercase().into()),
    ])
}
