//! A Kafka cluster in memory. It keeps a journal of what each daemon reads of a group and writes to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::roster::{FakeMember, Roster};
use crate::clock;
use crate::clock::between;
use crate::kafka::{
    Answer, Answers, Asked, ByTopic, Committed, Group, GroupOffsets, Groups, Layout, Member,
    Members, Question, Refused, Topics, live_members, missing_partition,
};
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};

/// With this many requests under way, a client is crowded.
const WINDOW: usize = 8;

#[derive(Clone, Default)]
pub struct FakeCluster(pub Arc<Mutex<Contents>>);

#[derive(Default)]
pub struct Contents {
    pub topics: BTreeMap<String, Vec<Log>>,
    pub retention: Option<Duration>,
    pub groups: BTreeMap<String, GroupOffsets>,
    pub rosters: BTreeMap<String, Roster>,
    pub is_down: bool,
    /// Partition N is led by broker N. These brokers answer nothing, and a request ends after a minute.
    pub frozen: BTreeSet<i32>,
    /// How often each topic was recreated.
    pub recreations: BTreeMap<String, u128>,
    pub answers_no_lookup_by_time: bool,
    /// No group can be read or written.
    pub denies_groups: bool,
    pub denies_deletion: bool,
    /// Commits on these topics are refused.
    pub denied: BTreeSet<String>,
    /// Added to the time that a commit is under way.
    pub commit_delay: Duration,
    pub lookups_by_time: usize,
    pub journal: Vec<Entry>,
}

#[derive(Clone, Default)]
pub struct Log {
    pub start: i64,
    /// One for each offset, in milliseconds.
    pub timestamps: Vec<i64>,
    pub open_transaction: Option<i64>,
    /// The offsets that hold a transaction marker, and no record.
    pub markers: BTreeSet<i64>,
}

#[derive(Debug)]
pub struct Entry {
    pub at: Instant,
    pub daemon: usize,
    pub group: String,
    /// What the group held just before.
    pub before: GroupOffsets,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Read,
    Stored(Offsets, String),
    Deleted,
}

impl FakeCluster {
    /// Creates the topic, or adds partitions to it.
    pub fn grow(&self, topic: &str, partitions: usize) {
        self.0.lock().topics.entry(topic.into()).or_default().resize(partitions, Log::default());
    }

    pub fn edit(&self, topic: &str, partition: usize, edit: impl FnOnce(&mut Log)) {
        edit(&mut self.0.lock().topics.get_mut(topic).unwrap()[partition]);
    }

    pub fn produce(&self, topic: &str, counts: &[usize]) {
        let now = between(UNIX_EPOCH, clock::wall()).as_millis() as i64;
        for (partition, &count) in counts.iter().enumerate() {
            self.edit(topic, partition, |log| log.timestamps.extend(vec![now; count]));
        }
    }

    /// One transaction, which ends in a marker.
    pub fn produce_in_transaction(&self, topic: &str, partition: usize, records: usize) {
        self.produce(topic, &[vec![0; partition], vec![records + 1]].concat());
        self.edit(topic, partition, |log| _ = log.markers.insert(log.timestamps.len() as i64 - 1));
    }

    /// Where a continuous job stands once it has read all that there is: just past the last record.
    pub fn past_last_records(&self, topic: &str) -> Offsets {
        let mut ends = self.ends(&[topic]);
        for (partition, end) in ends.iter_mut() {
            while self.0.lock().topics[topic][partition.index as usize]
                .markers
                .contains(&(*end - 1))
            {
                *end -= 1;
            }
        }
        ends
    }

    /// Kafka deletes a topic's committed offsets with it.
    pub fn recreate(&self, topic: &str) {
        let mut contents = self.0.lock();
        contents.topics.get_mut(topic).unwrap().fill(Log::default());
        contents.groups.values_mut().for_each(|held| held.retain(|it, _| *it.topic != *topic));
        *contents.recreations.entry(topic.into()).or_default() += 1;
    }

    pub fn ends(&self, topics: &[&str]) -> Offsets {
        let contents = self.0.lock();
        let logs = topics
            .iter()
            .flat_map(|topic| (0..).zip(&contents.topics[*topic]).map(move |it| (*topic, it)));
        logs.map(|(topic, (index, log))| {
            (Partition::new(topic, index), log.timestamps.len() as i64)
        })
        .collect()
    }

    /// Those that hold an offset.
    pub fn group_names(&self) -> Vec<String> {
        self.0
            .lock()
            .groups
            .iter()
            .filter(|(_, held)| !held.is_empty())
            .map(|it| it.0.clone())
            .collect()
    }

    pub fn held(&self, group: &str) -> Offsets {
        let held = self.0.lock().groups.get(group).cloned().unwrap_or_default();
        held.into_iter().map(|(partition, commit)| (partition, commit.offset)).collect()
    }

    /// As a real consumer would, without a mark.
    pub fn commit_as_consumer(&self, group: &str, offsets: &Offsets) {
        store(self.0.lock().groups.entry(group.into()).or_default(), offsets, "");
    }

    /// The offsets of each commit to this group, oldest first.
    pub fn commits(&self, group: &str) -> Vec<Offsets> {
        let contents = self.0.lock();
        let entries = contents.journal.iter().filter(|entry| entry.group == group);
        entries
            .filter_map(|it| {
                if let Action::Stored(offsets, _) = &it.action {
                    Some(offsets.clone())
                } else {
                    None
                }
            })
            .collect()
    }

    pub fn client(&self, daemon: usize) -> Arc<Client> {
        let (connection, under_way) = Default::default();
        Arc::new(Client { cluster: self.clone(), daemon, connection, under_way })
    }
}

fn store(group: &mut GroupOffsets, offsets: &Offsets, metadata: &str) {
    let commit = |offset| Committed { offset, metadata: metadata.into() };
    group.extend(offsets.iter().map(|(partition, &offset)| (partition.clone(), commit(offset))));
}

#[derive(Clone)]
pub struct Client {
    cluster: FakeCluster,
    daemon: usize,
    /// A connection serves its requests in order.
    connection: Arc<tokio::sync::Mutex<()>>,
    under_way: Arc<AtomicUsize>,
}

impl Client {
    /// A request that was sent is served even if its sender no longer waits.
    pub async fn ask<T: Send + 'static>(
        &self,
        delay: Duration,
        serve: impl FnOnce(&mut Contents) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let Self { cluster, connection, under_way, .. } = self.clone();
        under_way.fetch_add(1, Ordering::Relaxed);
        let served = tokio::spawn(async move {
            let _turn = connection.lock().await;
            sleep(delay + Duration::from_millis(fastrand::u64(1..20))).await;
            under_way.fetch_sub(1, Ordering::Relaxed);
            let mut contents = cluster.0.lock();
            (!contents.is_down).then(|| serve(&mut contents))
        });
        served
            .await
            .unwrap()
            .ok_or_else(|| Problem::new(Reason::KafkaUnavailable, "the cluster is down", "Wait"))
    }
}

#[async_trait]
impl Groups for Client {
    async fn names(&self) -> Result<BTreeSet<String>, Problem> {
        // Every broker must answer, so roles are often dealt before this ends.
        self.ask(Duration::from_millis(300), |_| ()).await?;
        Ok(self.cluster.group_names().into_iter().collect())
    }

    fn open(&self, name: &str) -> Box<dyn Group> {
        Box::new(FakeGroup { client: self.clone(), name: name.into() })
    }
}

#[derive(Clone)]
pub struct FakeGroup {
    pub client: Client,
    pub name: String,
}

impl FakeGroup {
    /// `None` if the group's members rule it out.
    pub async fn commit_as(
        &self,
        member: Option<u64>,
        offsets: &Offsets,
        metadata: &str,
    ) -> Result<Option<Refused>, Problem> {
        let (journal, mut stored, metadata) =
            (self.journal(), offsets.clone(), metadata.to_owned());
        let name = self.name.clone();
        let delay = self.client.cluster.0.lock().commit_delay;
        let serve = move |contents: &mut Contents| {
            if !contents.rosters.entry(name).or_default().lets_commit(member) {
                return None;
            }
            let mut refused = Refused::default();
            stored.retain(|partition, _| {
                let topic = &*partition.topic;
                let problem = match contents.topics.get(topic) {
                    _ if contents.denied.contains(topic) => {
                        Problem::new(Reason::KafkaDenied, format!("no Read on {topic}"), "Grant it")
                    }
                    Some(logs) if (partition.index as usize) < logs.len() => return true,
                    _ => missing_partition(topic, 0),
                };
                refused.partitions.push(partition.clone());
                refused.problems.push(problem);
                false
            });
            store(
                journal(contents, Action::Stored(stored.clone(), metadata.clone())),
                &stored,
                &metadata,
            );
            Some(refused)
        };
        self.client.ask(delay, serve).await
    }

    /// Notes an action before it is carried out.
    fn journal(&self) -> impl FnOnce(&mut Contents, Action) -> &mut GroupOffsets + use<> {
        let (daemon, group) = (self.client.daemon, self.name.clone());
        move |contents, action| {
            let held = contents.groups.entry(group.clone()).or_default();
            contents.journal.push(Entry {
                at: Instant::now(),
                daemon,
                group,
                before: held.clone(),
                action,
            });
            held
        }
    }
}

#[async_trait]
impl Group for FakeGroup {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_crowded(&self) -> bool {
        self.client.under_way.load(Ordering::Relaxed) >= WINDOW
    }

    async fn offsets(&mut self) -> Result<GroupOffsets, Problem> {
        if self.client.cluster.0.lock().denies_groups {
            return Err(Problem::new(Reason::KafkaDenied, "no Describe on the group", "Grant it"));
        }
        let journal = self.journal();
        self.client.ask(Duration::ZERO, |contents| journal(contents, Action::Read).clone()).await
    }

    async fn commit(&mut self, offsets: &Offsets, metadata: &str) -> Result<Refused, Problem> {
        self.commit_as(None, offsets, metadata).await?.ok_or_else(|| live_members(&self.name))
    }

    async fn delete_offsets(&mut self, partitions: &[Partition]) -> Result<(), Problem> {
        let (journal, partitions) = (self.journal(), partitions.to_vec());
        let name = self.name.clone();
        let serve = move |contents: &mut Contents| {
            if !contents.rosters.entry(name.clone()).or_default().lets_delete(&partitions) {
                return Err(live_members(&name));
            }
            journal(contents, Action::Deleted).retain(|it, _| !partitions.contains(it));
            Ok(())
        };
        self.client.ask(Duration::ZERO, serve).await?
    }

    async fn delete(&mut self) -> Result<(), Problem> {
        let (journal, name) = (self.journal(), self.name.clone());
        let serve = move |contents: &mut Contents| {
            if contents.denies_deletion {
                return Err(Problem::new(
                    Reason::KafkaDenied,
                    "no Delete on the group",
                    "Grant it",
                ));
            }
            if contents.rosters.entry(name.clone()).or_default().members() != Members::default() {
                return Err(live_members(&name));
            }
            journal(contents, Action::Deleted).clear();
            Ok(())
        };
        self.client.ask(Duration::ZERO, serve).await?
    }

    async fn members(&mut self) -> Result<Members, Problem> {
        let name = self.name.clone();
        self.client.ask(Duration::ZERO, |it| it.rosters.entry(name).or_default().members()).await
    }

    fn join(&self, topics: &[Arc<str>]) -> Box<dyn Member> {
        Box::new(FakeMember::join(self.clone(), topics))
    }
}

#[async_trait]
impl Topics for Client {
    async fn layouts(&self, names: &[Arc<str>]) -> Result<ByTopic<Layout>, Problem> {
        let names = names.to_vec();
        let serve = move |contents: &mut Contents| {
            let found = |name: &str| {
                let logs = contents.topics.get(name).ok_or_else(|| missing_partition(name, 0))?;
                Ok(Layout {
                    id: 1 + contents.recreations.get(name).unwrap_or(&0),
                    leaders: (0..logs.len() as i32).map(|index| (index, Some(index))).collect(),
                })
            };
            names.iter().map(|name| (name.to_string(), found(name))).collect()
        };
        self.cluster.client(self.daemon).ask(Duration::ZERO, serve).await
    }

    async fn look_up(&self, leader: i32, mut questions: Vec<Asked>) -> Answers {
        if self.cluster.0.lock().frozen.contains(&leader) {
            sleep(Duration::from_secs(60)).await;
            let problem = Problem::new(Reason::KafkaUnavailable, "the broker is frozen", "Wait");
            return Answers { problem: Some(problem.into()), ..Answers::default() };
        }
        let serve = move |contents: &mut Contents| {
            questions.retain(|it| {
                !contents.answers_no_lookup_by_time || !matches!(it.1, Question::From(_))
            });
            contents.lookups_by_time +=
                questions.iter().filter(|it| matches!(it.1, Question::From(_))).count();
            let found = questions.into_iter().filter_map(|(partition, question)| {
                let answer = contents
                    .topics
                    .get(&*partition.topic)?
                    .get(partition.index as usize)?
                    .answer(question);
                Some(((partition, question), answer))
            });
            found.collect()
        };
        match self.cluster.client(self.daemon).ask(Duration::ZERO, serve).await {
            Ok(found) => Answers { found, problem: None },
            Err(problem) => Answers { problem: Some(problem.into()), ..Answers::default() },
        }
    }

    async fn retentions(&self, names: &[Arc<str>]) -> ByTopic<Option<Duration>> {
        let retention = self.cluster.0.lock().retention;
        names.iter().map(|name| (name.to_string(), Ok(retention))).collect()
    }
}

impl Log {
    fn answer(&self, question: Question) -> Answer {
        let (end, at) = (self.timestamps.len() as i64, |offset| Answer { offset, timestamp: -1 });
        match question {
            Question::Start => at(self.start),
            Question::End => at(end),
            Question::LastStable => at(self.open_transaction.unwrap_or(end)),
            Question::From(time) => {
                let mut kept = (0..).zip(&self.timestamps).skip(self.start as usize);
                kept.find(|(_, stamp)| **stamp >= time)
                    .map_or(at(-1), |(offset, &timestamp)| Answer { offset, timestamp })
            }
        }
    }
}
