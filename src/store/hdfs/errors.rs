//! What `hdfs-native`'s errors mean for the user.

use std::io::ErrorKind;

use hdfs_native::HdfsError;

use crate::store::fault::Fault;

const LOGIN: &str = "Set `principal` and `keytab` in a [stores.NAME] table, or KRB5_CLIENT_KTNAME, or \
                     run kinit; and check krb5.conf and that libgssapi_krb5 is installed";
const ADDRESS: &str = "Check the NameNode and its RPC address. A name service, or a cluster with \
                       Kerberos, needs its configuration: set HADOOP_CONF_DIR or `hadoop_conf_dir`";

pub fn is_absent(error: &HdfsError) -> bool {
    match error {
        HdfsError::FileNotFound(_) => true,
        HdfsError::RPCError(class, _) => class == "java.io.FileNotFoundException",
        _ => false,
    }
}

pub fn fault(error: &HdfsError) -> Fault {
    match error {
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            // The other lines are the server's stack trace.
            exception(
                class.rsplit('.').next().unwrap_or(class),
                message.lines().next().unwrap_or_default(),
            )
        }
        HdfsError::GSSAPIError(_, _, why) | HdfsError::SASLError(why) => login_failed(why),
        HdfsError::OperationFailed(why) if why.contains("gssapi") => login_failed(why),
        HdfsError::NoSASLMechanism => {
            login_failed("the NameNode offers no method that can be used")
        }
        HdfsError::IOError(cause) => {
            let why = match cause.kind() {
                ErrorKind::ConnectionAborted
                | ErrorKind::ConnectionReset
                | ErrorKind::BrokenPipe
                | ErrorKind::UnexpectedEof => "the connection was closed".to_owned(),
                _ => cause.to_string(),
            };
            Fault::unavailable(format!("HDFS cannot be reached: {why}"), ADDRESS)
        }
        HdfsError::DataTransferError(_)
        | HdfsError::BlocksNotFound(_)
        | HdfsError::ChecksumError => Fault::unavailable(
            "no DataNode delivered the file",
            "Check that this machine can reach the DataNodes, and that dfs.data.transfer.protection \
             and dfs.client.use.datanode.hostname are as the cluster needs them",
        ),
        HdfsError::UnsupportedFeature(why) if why.contains("encryption zone") => {
            Fault::unavailable(
                "the file is in an HDFS encryption zone, which cannot be read",
                "Mount the zone on this machine and give the local path, or keep the checkpoint outside it",
            )
        }
        _ => Fault::unavailable(
            error.to_string(),
            "Check the Hadoop configuration and the NameNode's log",
        ),
    }
}

fn exception(class: &str, message: &str) -> Fault {
    match class {
        _ if class == "ParentNotDirectoryException" || message.contains("is not a directory") => {
            Fault::file_for_folder()
        }
        "AccessControlException" if message.starts_with("Permission denied") => Fault::denied(
            format!("access is denied ({message})"),
            "Give that user read access to the checkpoint's files and folders, and execute access to \
             every folder on the way; or set `user` in a [stores.NAME] table",
        ),
        "AccessControlException" | "SaslException" | "GSSException" => login_failed(message),
        "AuthorizationException" => Fault::denied(
            format!("access is denied ({message})"),
            "Allow it in hadoop-policy.xml or the hadoop.proxyuser settings, or remove `user`",
        ),
        "SecretManager$InvalidToken" => Fault::denied(
            "the delegation token has expired or is not valid",
            "Renew the token in HADOOP_TOKEN_FILE_LOCATION, or use `principal` and `keytab`",
        ),
        "StandbyException" => Fault::unavailable(
            "no NameNode that was tried is active",
            "Wait for the failover, or give the name service in place of one NameNode's address",
        ),
        // Their messages count blocks and seconds, and so would differ at every poll.
        "SafeModeException" | "RetriableException" => Fault::unavailable(
            "the NameNode is starting, in safe mode or busy",
            "Wait for it, or check its log",
        ),
        _ => Fault::unavailable(
            format!("the NameNode answered {class}: {message}"),
            "Check the NameNode's log",
        ),
    }
}

fn login_failed(why: &str) -> Fault {
    Fault::denied(format!("the Kerberos login failed: {}", why.trim().trim_end_matches('.')), LOGIN)
}
