import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.server.log.remote.storage.LogSegmentData;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata;
import org.apache.kafka.server.log.remote.storage.RemoteResourceNotFoundException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageManager;

/** Stands in for a bucket: a folder from which a segment takes 200 ms to read. It prints each read. */
public final class SlowFolderStorage implements RemoteStorageManager {
  private static final long READ_MILLIS = 200;

  private final AtomicInteger reading = new AtomicInteger();
  private Path root;

  @Override
  public void configure(Map<String, ?> configs) {
    root = Path.of(configs.get("folder").toString());
  }

  @Override
  public Optional<RemoteLogSegmentMetadata.CustomMetadata> copyLogSegmentData(
      RemoteLogSegmentMetadata segment, LogSegmentData data) throws RemoteStorageException {
    byte[] epochs = new byte[data.leaderEpochIndex().remaining()];
    data.leaderEpochIndex().duplicate().get(epochs);
    try {
      Files.createDirectories(root);
      Files.copy(data.logSegment(), file(segment, "LOG"));
      Files.copy(data.offsetIndex(), file(segment, IndexType.OFFSET));
      Files.copy(data.timeIndex(), file(segment, IndexType.TIMESTAMP));
      Files.write(file(segment, IndexType.LEADER_EPOCH), epochs);
    } catch (IOException error) {
      throw new RemoteStorageException(error);
    }
    return Optional.empty();
  }

  @Override
  public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int start)
      throws RemoteStorageException {
    return fetchLogSegment(segment, start, segment.segmentSizeInBytes() - 1);
  }

  @Override
  public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int start, int last)
      throws RemoteStorageException {
    String topic = segment.topicIdPartition().topic();
    System.out.println("REMOTE READ of " + topic + " with open reads: " + reading.incrementAndGet());
    try {
      Thread.sleep(READ_MILLIS);
      return new ByteArrayInputStream(read(segment, "LOG"), start, last - start + 1);
    } catch (InterruptedException cancelled) {
      throw new RemoteStorageException(cancelled);
    } finally {
      reading.decrementAndGet();
    }
  }

  @Override
  public InputStream fetchIndex(RemoteLogSegmentMetadata segment, IndexType type)
      throws RemoteStorageException {
    System.out.println("REMOTE INDEX of " + segment.topicIdPartition().topic());
    return new ByteArrayInputStream(read(segment, type));
  }

  /** The folder goes with the test's stack. */
  @Override
  public void deleteLogSegmentData(RemoteLogSegmentMetadata segment) {}

  @Override
  public void close() {}

  private byte[] read(RemoteLogSegmentMetadata segment, Object part) throws RemoteStorageException {
    try {
      return Files.readAllBytes(file(segment, part));
    } catch (NoSuchFileException absent) {
      throw new RemoteResourceNotFoundException(absent);
    } catch (IOException error) {
      throw new RemoteStorageException(error);
    }
  }

  private Path file(RemoteLogSegmentMetadata segment, Object part) {
    return root.resolve(segment.remoteLogSegmentId().id() + "." + part);
  }
}
