//! The links from the chart's alerts to the runbook.

use crate::cluster::{DEPLOY, Namespace, items};

#[test]
fn each_alert_links_to_its_entry_under_the_address_that_is_given() {
    let (namespace, chart) = (Namespace::new(), format!("{DEPLOY}/helm/spark-offset-sync"));
    let address = "https://wiki.example.com/view?page=runbook&space=data";
    let values = format!(
        "image.repository=sync,config=#,prometheusRule.enabled=true,prometheusRule.runbookUrl={address}"
    );
    namespace.tool("helm", &["install", "lag", &chart, "--set", &values]).unwrap();
    let installed = namespace.get("prometheusrule/lag-spark-offset-sync");
    let rules = items(&installed["spec"]["groups"][0]["rules"]);
    let rules: Vec<_> = rules.filter(|rule| rule["alert"].is_string()).collect();
    assert!(!rules.is_empty());
    for rule in rules {
        let anchor = rule["alert"].as_str().unwrap().to_lowercase();
        assert_eq!(rule["annotations"]["runbook_url"], format!("{address}#{anchor}"));
    }
}
