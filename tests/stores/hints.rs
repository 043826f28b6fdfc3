//! A location that cannot be read as it is spelled gets a hint. These tests do what each hint says.

use crate::rig::{Job, Kind, Place, Requests, Run, http};
use crate::support::{stack, unique};

/// What the daemon says about `location`, after the last `start`.
fn hint(job: &Job, location: &str, start: &str) -> String {
    let outcome = Run::new(&[&job.query_at(location)]).once();
    assert_ne!(outcome.code, Some(0));
    let (_, hint) = outcome.stderr.rsplit_once(start).unwrap_or_else(|| panic!("{outcome:?}"));
    hint.lines().next().unwrap().to_owned()
}

/// The table that the hint describes, without a login, and with `endpoint` as the store's address.
fn table_from_hint(place: &Place, job: &Job, location: &str, endpoint: &str) -> String {
    let hint = hint(job, location, "Write s3://BUCKET/PATH, and add a [stores.NAME] table with ");
    let keys = hint.split(", ").take_while(|key| key.contains(" = ")).map(|key| {
        if key.starts_with("endpoint") { format!("endpoint = '{endpoint}'") } else { key.into() }
    });
    let keys = keys.collect::<Vec<_>>().join("\n");
    format!("[stores.x]\n{}\n", keys.replace("BUCKET", &place.name).replace("REGION", "us-east-1"))
}

fn on_s3(place: &Place, job: &Job) -> String {
    job.query_at(&format!("s3://{}/{}", place.name, job.path))
}

#[test]
fn stores_that_refuse_the_bucket_in_the_path() {
    // Anyone may read this bucket, so that a request can be sent on to it without its signature.
    let place = Place::new(Kind::Gcs);
    let job = Job::new(&place);
    let (by_host, minio) =
        (format!("GET http://{}.vendor.localhost", place.name), stack::var("MINIO_ENDPOINT"));
    let bucket = format!("{minio}/{}", place.name);
    // As the daemon's HTTP proxy, this sees each request's host name without any name lookup.
    place.proxy().intercept(move |bytes| {
        let request = String::from_utf8_lossy(bytes);
        let answer = match request.strip_prefix(&by_host).and_then(|rest| rest.split(' ').next()) {
            Some(target) => http(&format!("307 Elsewhere\r\nlocation: {bucket}{target}"), ""),
            None => http("403 Forbidden", "<Error><Code>SecondLevelDomainForbidden</Code></Error>"),
        };
        answer.map(String::into_bytes)
    });
    let run = |table: &str| {
        Run::new(&[table, &on_s3(&place, &job)])
            .env("HTTP_PROXY", format!("http://{}", place.proxy().address))
            .env("NO_PROXY", "127.0.0.1")
    };
    for (batch, location) in (1..).zip([
        "oss://lake.oss-eu-west-1.aliyuncs.com/job",
        "cosn://lake-125/job",
        "obs://lake/job",
    ]) {
        let table = table_from_hint(&place, &job, location, "http://vendor.localhost");
        run(&table).syncs(&job, batch);
        run(&table.replace("virtual_hosted = true", ""))
            .fails(&job, &["SecondLevelDomainForbidden"]);
    }
}

#[test]
fn stores_with_an_s3_gateway() {
    let place = Place::new(Kind::S3);
    let job = Job::new(&place);
    let cases = [
        ("ofs://ozone/volume/lake/job", "ozone sh bucket link"),
        ("o3fs://lake.volume.ozone/job", "ozone sh bucket link"),
        ("jfs://lake/job", "juicefs gateway"),
    ];
    for (batch, (location, step)) in (1..).zip(cases) {
        assert!(hint(&job, location, "Write s3://").contains(step));
        let table = table_from_hint(&place, &job, location, &stack::var("MINIO_ENDPOINT"));
        Run::new(&[&(table + &place.login), &on_s3(&place, &job)]).syncs(&job, batch);
    }
}

#[test]
fn azure_locations_that_leave_the_account_to_the_platform() {
    let place = Place::new(Kind::Azure);
    let (name, account) = (unique("job"), stack::var("AZURITE_ACCOUNT"));
    let job = Job::at(&place, &format!("sales.Lakehouse/Files/{name}"), &name);
    let requests = Requests::record(place.proxy());
    let cases = [
        (format!("wasb:///{}", job.path), "Write "),
        (format!("wasbs://{}@{account}/{}", place.name, job.path), "Write "),
        (format!("Files/{name}"), "lakehouse: try "),
        (format!("/lakehouse/default/Files/{name}"), "lakehouse: try "),
    ];
    for (batch, (location, start)) in (1..).zip(cases) {
        let form = hint(&job, &location, start);
        let url = (form.split([',', ' ', '"']).next().unwrap())
            .replace("CONTAINER", &place.name)
            .replace("WORKSPACE", &place.name)
            .replace("ACCOUNT", &account)
            .replace("ITEM", "sales")
            .replace("PATH", &job.path);
        let table = place.table().replace(&place.url, "abfss://");
        Run::new(&[&table, &job.query_at(&url)]).syncs(&job, batch);
        assert!(requests.count(&format!("{}/offsets/{batch}", job.path)) > 0);
    }
}

#[test]
fn a_folder_that_exists_is_not_called_absent() {
    for kind in [Kind::Local, Kind::S3] {
        let place = Place::new(kind);
        let job = Job::new(&place);
        place.put("hudi/.hoodie/hoodie.properties", "hoodie.table.name=orders");
        place.put("delta/_delta_log/0.json", "{}");
        place.put("output/part-0.parquet", "rows");
        let mut cases = vec![
            ("hudi", "exists, but is a Hudi table and no checkpoint"),
            ("delta", "exists, but is a Delta table and no checkpoint"),
            ("output", "the folder exists, but has neither a metadata file nor a batch"),
        ];
        if kind == Kind::Local {
            std::fs::create_dir(place.folder().join("empty")).unwrap();
            cases.push(("empty", "the folder exists, but is empty"));
        }
        for (folder, words) in cases {
            let query = job.query_at(&format!("{}/{folder}", place.url));
            let log = Run::new(&[&place.table(), &query]).fails(&job, &[words]);
            assert!(!log.contains("not created yet"), "{log}");
        }
    }
}
