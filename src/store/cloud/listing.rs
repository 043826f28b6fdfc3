//! Mends a listing before `object_store` parses it.

use object_store::path::Path;
use roxmltree::{Document, Node};

use super::xml;
use crate::store::fault::Fault;

/// Each kind of entry, with the element that holds its name: S3 and GCS, then Azure.
const ENTRIES: [(&str, &str); 4] =
    [("Contents", "Key"), ("CommonPrefixes", "Prefix"), ("Blob", "Name"), ("BlobPrefix", "Name")];

/// Leaves out names such as `jobs//x`, since `object_store` fails the whole page on one. Hadoop
/// cannot address them either, so no checkpoint is lost.
pub fn without_unusable_names(page: &str) -> Result<String, Fault> {
    let page = xml::with_legal_characters(page);
    // `object_store` would take any other document, such as a proxy's page, for an empty folder.
    let is_listing = |name| matches!(name, "ListBucketResult" | "EnumerationResults");
    let document = Document::parse(&page).ok();
    let document = document.filter(|it| is_listing(it.root_element().tag_name().name()));
    let document = document.ok_or_else(|| {
        Fault::unavailable(
            "the answer is not a listing",
            "Check that `endpoint` in the [stores.NAME] table is the store's API, not its web console",
        )
    })?;
    let (mut kept, mut from) = (String::new(), 0);
    for entry in document.descendants().filter(is_unusable_entry).map(|entry| entry.range()) {
        if entry.start >= from {
            kept.push_str(&page[from..entry.start]);
            from = entry.end;
        }
    }
    Ok(kept + &page[from..])
}

fn is_unusable_entry(node: &Node) -> bool {
    let kind = ENTRIES.iter().find(|(entry, _)| node.has_tag_name(*entry));
    // Azure's metadata may have keys with the names of entries.
    let is_in_the_list = node
        .parent_element()
        .is_some_and(|parent| matches!(parent.tag_name().name(), "ListBucketResult" | "Blobs"));
    is_in_the_list
        && kind.is_some_and(|(_, name)| !xml::text_of(*node, name).is_some_and(is_usable))
}

fn is_usable(name: &str) -> bool {
    !name.starts_with('/') && Path::parse(name).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_would_fail_the_page_are_left_out() {
        let file = |key: &str| format!("<Contents><Key>{key}</Key><Size>1</Size></Contents>");
        let folder =
            |prefix: &str| format!("<CommonPrefixes><Prefix>{prefix}</Prefix></CommonPrefixes>");
        let page = |entries: &[String]| {
            format!("<ListBucketResult>{}</ListBucketResult>", entries.concat())
        };
        let good = [file("a/R&amp;D &#34;1&#34;"), file("a/"), folder("a/größe/")];
        let bad = [
            file("a/x&#xA;y"),
            file("a/x&#x1B;&#1;\x01"),
            file("a/.."),
            folder("a//"),
            folder("/"),
        ];
        let mixed = [&bad[..2], &good, &bad[2..]].concat();
        assert_eq!(without_unusable_names(&page(&mixed)).unwrap(), page(&good));
    }

    #[test]
    fn a_web_page_is_not_an_empty_folder() {
        assert!(without_unusable_names("<html><body>Sign in</body></html>").is_err());
    }
}
