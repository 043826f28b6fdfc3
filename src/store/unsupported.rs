//! What to give in place of a location that cannot be read as it is spelled.
//!
//! No message quotes more than the scheme, since a malformed URL may hold a key anywhere.

use crate::problem::Problem;

pub const SUPPORTED: &str = "Give a local path, a Databricks volume's path, or an s3://, s3a://, \
                             gs://, abfss://, wasbs://, hdfs:// or viewfs:// URL";

pub fn scheme(scheme: &str) -> Problem {
    // These three refuse a request that has the bucket in its path.
    let by_host = |endpoint| {
        let keys = format!(r#"endpoint = "{endpoint}", region = "REGION", virtual_hosted = true"#);
        format!("{}. Leave out any endpoint that follows the bucket's name", through_s3(&keys))
    };
    let next = match scheme {
        "oss" => by_host("https://oss-REGION.aliyuncs.com"),
        "cos" | "cosn" => by_host("https://cos.REGION.myqcloud.com"),
        "obs" => by_host("https://obs.REGION.myhuaweicloud.com"),
        "ofs" | "o3fs" => format!(
            "{}. Ozone's S3 gateway shows only the volume s3v, so link the bucket there: ozone sh \
             bucket link /VOLUME/BUCKET /s3v/BUCKET",
            through_s3(r#"endpoint = "http://S3_GATEWAY:9878""#)
        ),
        "jfs" => format!(
            "{}, where BUCKET is the JuiceFS volume's name and the endpoint is `juicefs gateway`. \
             Or give the path under `juicefs mount`. The bucket behind JuiceFS holds chunks, not files",
            through_s3(r#"endpoint = "http://S3_GATEWAY:9000""#)
        ),
        "oci" | "r2" | "minio" => {
            through_s3(r#"endpoint = "https://S3_ADDRESS", region = "REGION""#)
        }
        other => advice(other).into(),
    };
    Problem::configuration(format!("{scheme}:/ locations cannot be read"), next)
}

fn through_s3(keys: &str) -> String {
    format!(
        r#"Write s3://BUCKET/PATH, and add a [stores.NAME] table with url = "s3://BUCKET", {keys}, access_key_id and secret_access_key"#
    )
}

fn advice(scheme: &str) -> &'static str {
    match scheme {
        "http" | "https" => {
            "Give the location as the job spells it, such as s3a://BUCKET/PATH or \
             abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH, and any address of your own as \
             `endpoint` in a [stores.NAME] table"
        }
        "webhdfs" | "swebhdfs" => "Give the same path as hdfs://NAMENODE:RPC_PORT/PATH",
        "gcs" => "Write gs://BUCKET/PATH",
        "adl" | "az" | "azure" => "Write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH",
        "alluxio" | "synfs" => {
            "Mount it on this machine and give the local path, or give the URL of the store behind it"
        }
        "maprfs" => "Mount it on this machine and give the local path",
        _ => SUPPORTED,
    }
}

/// A job on HDInsight or Synapse may write `wasb:///PATH`, and leave the rest to its cluster.
pub fn default_container(scheme: &str) -> Problem {
    let service = if scheme.starts_with("wasb") { "blob" } else { "dfs" };
    Problem::configuration(
        format!("the {scheme}:// location names no container"),
        format!(
            "Write {scheme}://CONTAINER@ACCOUNT.{service}.core.windows.net/PATH, with the container \
             and account of the cluster's fs.defaultFS"
        ),
    )
}

pub fn dbfs_outside_volumes() -> Problem {
    Problem::configuration(
        "a dbfs:/ location can be read only under dbfs:/Volumes",
        "For dbfs:/mnt, give the s3://, abfss:// or gs:// URL that dbutils.fs.mounts() shows. A \
         checkpoint in the DBFS root must move to a volume or to storage of your own",
    )
}
