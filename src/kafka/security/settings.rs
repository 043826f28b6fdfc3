//! Everything that a client needs to reach one cluster, checked and held in memory.

use std::collections::BTreeMap;
use std::path::Path;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::BaseConsumer;

use super::Context;
use super::redact::Redactor;
use crate::problem::Problem;
use crate::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct ClientSettings {
    bootstrap_server: String,
    native: BTreeMap<String, Secret>,
    notes: Vec<String>,
}

impl ClientSettings {
    pub fn resolve(
        bootstrap_server: Option<&str>,
        command_config: Option<&Path>,
        properties: &BTreeMap<String, Secret>,
    ) -> Result<Self, Problem> {
        if command_config.is_some() {
            return Err(Problem::configuration("--command-config is not read yet", "Leave it out"));
        }
        let bootstrap_server = bootstrap_server
            .or(properties.get("bootstrap.servers").map(Secret::expose))
            .ok_or_else(|| {
                Problem::configuration("no broker is named", "Pass --bootstrap-server HOST:PORT")
            })?
            .to_owned();
        Ok(Self { bootstrap_server, native: properties.clone(), notes: Vec::new() })
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn bootstrap_server(&self) -> &str {
        &self.bootstrap_server
    }

    pub fn create_client(
        &self,
        defaults: &[(&str, &str)],
    ) -> Result<BaseConsumer<Context>, Problem> {
        let mut config = ClientConfig::new();
        let native = self.native.iter().map(|(key, value)| (key.as_str(), value.expose()));
        for (key, value) in defaults.iter().copied().chain(native) {
            config.set(key, value);
        }
        config
            .set("bootstrap.servers", &self.bootstrap_server)
            .set("enable.auto.commit", "false")
            .set("allow.auto.create.topics", "false")
            .set_log_level(RDKafkaLogLevel::Info)
            .create_with_context(Context::new(Redactor::default()))
            .map_err(|_| Problem::configuration("cannot create a client", "Check the properties"))
    }
}
