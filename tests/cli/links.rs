//! Every page and heading that the manual, a message or a deployed file names is there.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn texts(places: &[&str]) -> impl Iterator<Item = (PathBuf, String)> {
    let files = places.iter().flat_map(|place| files_under(Path::new(ROOT).join(place)));
    files.filter_map(|file| Some((file.clone(), fs::read_to_string(file).ok()?)))
}

/// As GitHub makes them of headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    let headings = page.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    headings.map(|(_, heading)| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    })
}

fn resolves(file: &Path, anchor: &str) -> bool {
    let has_heading = || anchors(&fs::read_to_string(file).unwrap()).any(|it| it == anchor);
    file.exists() && (anchor.is_empty() || has_heading())
}

#[test]
fn every_link_in_the_manual_resolves() {
    let places = [
        "README.md",
        "ARCHITECTURE.md",
        "CONTRIBUTING.md",
        "CHANGELOG.md",
        "benches/README.md",
        "docs",
    ];
    let (mut broken, mut count) = (Vec::new(), 0);
    for (page, text) in texts(&places) {
        for link in text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            broken
                .extend((!resolves(&file, anchor)).then(|| format!("{}: {link}", page.display())));
            count += 1;
        }
    }
    assert!(count > 50 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_a_message_or_an_alert_names_is_there() {
    let (mut broken, mut count) = (Vec::new(), 0);
    for (file, text) in texts(&["src", "deploy", "config", "scripts", "listener/src"]) {
        for (at, _) in text.match_indices("docs/") {
            let is_in_link = |c: char| c.is_alphanumeric() || "/.#-".contains(c);
            let link = text[at..].split(|c| !is_in_link(c)).next().unwrap().trim_end_matches('.');
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            if path.ends_with(".md") {
                let is_there = resolves(&Path::new(ROOT).join(path), anchor);
                broken.extend((!is_there).then(|| format!("{}: {link}", file.display())));
                count += 1;
            }
        }
    }
    assert!(count > 20 && broken.is_empty(), "{broken:#?}");
}
