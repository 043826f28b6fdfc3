//! A namespace that enforces the `restricted` Pod Security level.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{stack, unique};

pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

pub struct Namespace {
    pub name: String,
}

impl Namespace {
    pub fn new() -> Self {
        let namespace = Self { name: unique("test") };
        let labels = json!({
            "pod-security.kubernetes.io/enforce": "restricted",
            "pod-security.kubernetes.io/warn": "restricted",
        });
        let metadata = json!({"name": namespace.name, "labels": labels});
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        namespace.create(&object).unwrap();
        // No controller runs to make it.
        namespace.kubectl(&["create", "serviceaccount", "default"]).unwrap();
        namespace
    }

    /// Gives what the tool printed, or its complaint.
    pub fn tool(&self, tool: &str, arguments: &[&str]) -> Result<String, String> {
        let mut command = stack::command(&["kubernetes_tool", tool, "--namespace", &self.name]);
        let output = command.args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// Pod Security only warns of a Deployment, so a warning is a failure.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        self.tool("kubectl", &[&["--warnings-as-errors"], arguments].concat())
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", object, "-o", "json"]).unwrap()).unwrap()
    }

    pub fn create(&self, object: &Value) -> Result<Value, String> {
        self.create_from(file(&object.to_string()).path())
    }

    pub fn create_from(&self, file: &Path) -> Result<Value, String> {
        let created =
            self.kubectl(&["create", "--validate=strict", "-o", "json", "-f", path(file)])?;
        Ok(serde_json::from_str(&created).unwrap())
    }

    /// Does what a controller would do with a pod template.
    pub fn create_pod(&self, template: &Value) -> Result<Value, String> {
        let mut pod = template.clone();
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        pod["metadata"]["name"] = json!(unique("pod"));
        self.create(&pod)
    }
}

pub fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

pub fn path(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The items of a list that may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let Some(item) = items(list).find(|item| item["name"] == name) else {
        panic!("no {name} in {list:#}")
    };
    item
}

#[test]
fn the_namespace_refuses_a_pod_that_is_not_restricted() {
    let template = json!({"spec": {"containers": [{"name": "plain", "image": "plain"}]}});
    let complaint = Namespace::new().create_pod(&template).unwrap_err();
    assert!(complaint.contains("violates PodSecurity"), "{complaint}");
}
