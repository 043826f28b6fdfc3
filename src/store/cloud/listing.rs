//! Mends a listing before `object_store` parses it.

use object_store::path::Path;

use crate::store::fault::Fault;

/// Each kind of entry, with the element that holds its name: S3 and GCS, then Azure.
const ENTRIES: [(&str, &str); 4] =
    [("Contents", "Key"), ("CommonPrefixes", "Prefix"), ("Blob", "Name"), ("BlobPrefix", "Name")];

/// Leaves out names such as `jobs//x`, one of which would fail the whole page. Hadoop cannot
/// address them either, so no checkpoint is lost.
pub fn without_unusable_names(xml: &str) -> Result<String, Fault> {
    // `object_store` would take any other document, such as a proxy's page, for an empty folder.
    if !xml.contains("ListBucketResult") && !xml.contains("EnumerationResults") {
        return Err(Fault::unavailable(
            "the answer is not a listing",
            "Check that `endpoint` in the [stores.NAME] table is the store's API, not its web console",
        ));
    }
    Ok(ENTRIES.iter().fold(xml.to_owned(), |xml, (entry, name)| {
        let (open, close) = (format!("<{entry}>"), format!("</{entry}>"));
        let mut pieces = xml.split(&open);
        let mut kept = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once(&close) {
                Some((inside, after))
                    if !element(inside, name).is_some_and(|name| is_usable(&name)) =>
                {
                    kept.push_str(after);
                }
                _ => kept.extend([&open, piece]),
            }
        }
        kept
    }))
}

fn is_usable(name: &str) -> bool {
    !name.starts_with('/') && Path::parse(name).is_ok()
}

/// The text of the first `<name>` element.
pub fn element(xml: &str, name: &str) -> Option<String> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    let (text, _) = rest.split_once(&format!("</{name}>"))?;
    quick_xml::escape::unescape(text).ok().map(String::from)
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
        let bad = [file("a/x&#xA;y"), file("a/.."), folder("a//"), folder("/")];
        let mixed = [&bad[..2], &good, &bad[2..]].concat();
        assert_eq!(without_unusable_names(&page(&mixed)).unwrap(), page(&good));
    }

    #[test]
    fn a_web_page_is_not_an_empty_folder() {
        assert!(without_unusable_names("<html><body>Sign in</body></html>").is_err());
    }
}
