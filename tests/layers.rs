//! Imports point one way, in the order that `docs/architecture.md` gives.

use std::fs;
use std::path::{Path, PathBuf};

fn files_below(path: PathBuf) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files_below(entry.unwrap().path())).collect()
}

/// The modules in each row of the page's table, from the top down.
fn layers(root: &Path) -> Vec<Vec<String>> {
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows =
        page.lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2).take_while(|line| !line.is_empty());
    let name = |cell: &str| cell.trim_matches([' ', '`', '/']).trim_end_matches(".rs").to_owned();
    rows.map(|row| row.split('|').nth(1).unwrap().split(',').map(name).collect()).collect()
}

/// The first name of each path that starts with `crate::`, in code that is not a test or a comment.
fn imports(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_name =
        |path: &str| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_owned();
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(first_name).collect(),
        None => vec![first_name(rest)],
    };
    code.split("crate::").skip(1).flat_map(names).filter(|name| !name.is_empty()).collect()
}

#[test]
fn a_module_imports_only_from_rows_below_its_own() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let layers = layers(root);
    let row_of = |module: &str| layers.iter().position(|row| row.iter().any(|name| name == module));
    let mut checked = 0;
    for path in files_below(root.join("src")) {
        let top = path.strip_prefix(root.join("src")).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main", "fuzzing"].contains(&module) || path.ends_with("tests.rs") {
            continue;
        }
        let (own, source) = (row_of(module).expect(module), fs::read_to_string(&path).unwrap());
        for import in imports(&source).iter().filter(|import| *import != module) {
            assert!(row_of(import).is_some_and(|row| row > own), "{} imports {import}", path.display());
            checked += 1;
        }
    }
    assert!(checked > 100);
}
