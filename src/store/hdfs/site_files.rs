//! Hadoop's `core-site.xml` and `hdfs-site.xml`.
//!
//! `hdfs-native` reads them too, but does not share what it read. It also does not trim values,
//! expand `${key}`, or follow `xi:include`, which is how a mount table is usually added.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Error, Node, ParsingOptions};

use crate::store::fault::Fault;

pub type Properties = BTreeMap<String, String>;

/// Ends a cycle of includes or of references.
const MAX_NESTING: usize = 8;

/// The folder that the table or the environment names.
pub fn folder(configured: Option<&str>) -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    configured.map(PathBuf::from).or_else(|| variable("HADOOP_CONF_DIR")).or_else(|| {
        variable("HADOOP_HOME").map(|home| home.join("etc/hadoop")).filter(|folder| folder.exists())
    })
}

pub fn read(folder: &Path) -> Result<Properties, Fault> {
    let mut files = ["core-site.xml", "hdfs-site.xml"].map(|name| folder.join(name)).to_vec();
    // A link that leads nowhere is kept, so that it is reported.
    files.retain(|file| file.symlink_metadata().is_ok());
    if files.is_empty() {
        return Err(unusable(folder, "it holds no readable core-site.xml or hdfs-site.xml"));
    }
    let mut properties = Properties::new();
    for file in files {
        read_file(&file, 0, &mut properties)?;
    }
    Ok(properties.iter().map(|(key, value)| (key.clone(), expand(value, &properties))).collect())
}

fn read_file(file: &Path, nesting: usize, properties: &mut Properties) -> Result<(), Fault> {
    if nesting > MAX_NESTING {
        return Err(unusable(file, "its includes form a cycle"));
    }
    let text = std::fs::read_to_string(file).map_err(|error| unusable(file, &error.to_string()))?;
    let options = ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = match Document::parse_with_options(&text, options) {
        Ok(document) => document,
        // `hdfs-native` resolves external entities, so the file is left to it.
        Err(Error::UnknownEntityReference(..)) => return Ok(()),
        Err(error) => {
            return Err(unusable(file, &format!("it is not valid XML at {}", error.pos())));
        }
    };
    // An included file may be a single <property>.
    if nesting == 0 && !document.root_element().has_tag_name("configuration") {
        return Err(unusable(file, "its top element is not a <configuration>"));
    }
    for node in document.descendants() {
        if node.has_tag_name("property") {
            properties.extend(child_text(node, "name").zip(child_text(node, "value")));
        } else if let ("include", Some(name)) = (node.tag_name().name(), node.attribute("href")) {
            let included = file.with_file_name(name.trim_start_matches("file://"));
            if included.exists() || !node.children().any(|child| child.has_tag_name("fallback")) {
                read_file(&included, nesting + 1, properties)?;
            }
        }
    }
    Ok(())
}

fn child_text(node: Node, name: &str) -> Option<String> {
    Some(node.children().find(|child| child.has_tag_name(name))?.text()?.trim().to_owned())
}

/// A reference to an unknown key stays as it is, as in Hadoop.
fn expand(value: &str, properties: &Properties) -> String {
    let mut value = value.to_owned();
    for _ in 0..MAX_NESTING {
        let reference = value.split_once("${").and_then(|(before, rest)| {
            let (key, after) = rest.split_once('}')?;
            Some(format!("{before}{}{after}", properties.get(key)?))
        });
        let Some(expanded) = reference else { break };
        value = expanded;
    }
    value
}

fn unusable(path: &Path, why: &str) -> Fault {
    Fault::misconfigured(
        format!("the Hadoop configuration {} cannot be used: {why}", path.display()),
        "Point `hadoop_conf_dir` or HADOOP_CONF_DIR to a copy of the cluster's client configuration",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_files(files: &[(&str, &str)]) -> Result<Properties, Fault> {
        let dir = tempfile::tempdir().unwrap();
        for (name, inside) in files {
            let xml = format!(
                r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{inside}</configuration>"#
            );
            std::fs::write(dir.path().join(name), xml).unwrap();
        }
        read(dir.path())
    }

    #[test]
    fn includes_are_followed_values_trimmed_and_references_expanded() {
        let properties = read_files(&[
            (
                "core-site.xml",
                r#"<xi:include href="more.xml"/><xi:include href="gone.xml"><xi:fallback/></xi:include>"#,
            ),
            ("more.xml", "<property><name>host</name><value>\n nn1 \n</value></property>"),
            (
                "hdfs-site.xml",
                "<property><name>rpc</name><value>${host}:${port}</value></property>",
            ),
        ]);
        assert_eq!(properties.unwrap()["rpc"], "nn1:${port}");
    }

    #[test]
    fn an_unusable_configuration_is_named() {
        for (files, expected) in [
            (&[][..], "holds no readable core-site.xml"),
            (&[("core-site.xml", "<property>")], "not valid XML at 1:"),
            (&[("core-site.xml", r#"<xi:include href="gone.xml"/>"#)], "gone.xml cannot be used"),
            (&[("core-site.xml", r#"<xi:include href="core-site.xml"/>"#)], "form a cycle"),
        ] {
            let why = read_files(files).unwrap_err().why;
            assert!(why.contains(expected), "{why}");
        }
    }
}
