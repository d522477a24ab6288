import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.*;
import java.nio.file.Files;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.io.compress.*;
import org.apache.hadoop.io.file.tfile.TFile;
import org.apache.hadoop.io.file.tfile.Utils;

/**
 * Reads a Zebra table with Hadoop's own TFile reader: {@code ReadTable TABLE OUT < RANGES}.
 *
 * <p>Checks each group's parts against its .meta, and writes its rows to OUT/GROUP as PigStorage would. Then, for each
 * line "PATH OFFSET LENGTH" of RANGES, prints the first row and the row count that getRecordNumNear gives it.
 */
public final class ReadTable {
  private static final Configuration CONF = new Configuration(false);
  private static final RawLocalFileSystem FILES = new RawLocalFileSystem();

  /** Hadoop ships no LZO codec. This hands the blocks to aircompressor's. */
  public static final class Lzo extends DefaultCodec {
    @Override
    public CompressionInputStream createInputStream(InputStream in, Decompressor unused) throws IOException {
      return new io.airlift.compress.lzo.LzoCodec().createInputStream(in);
    }
  }

  private static void check(boolean holds, Object place, String what) {
    if (!holds) throw new AssertionError(place + ": " + what);
  }

  private static FSDataInputStream open(File file) throws IOException {
    return FILES.open(new org.apache.hadoop.fs.Path(file.getPath()));
  }

  private static byte[] blob(DataInputStream in) throws IOException {
    return in.readNBytes(Utils.readVInt(in));
  }

  private static byte[] key(TFile.Reader.Scanner scanner) throws IOException {
    byte[] key = new byte[scanner.entry().getKeyLength()];
    scanner.entry().getKey(key);
    return key;
  }

  private static List<String> values(DataInputStream in, long count) throws IOException {
    List<String> values = new ArrayList<>();
    while (values.size() < count) values.add(value(in));
    return values;
  }

  /** One character for each byte, so that text passes unchanged. */
  private static String value(DataInputStream in) throws IOException {
    int tag = in.readUnsignedByte();
    switch (tag) {
      case 0x01: return "";
      case 0x05: return String.valueOf(in.readBoolean());
      case 0x0A: return String.valueOf(in.readInt());
      case 0x0F: return String.valueOf(in.readLong());
      case 0x14: return String.valueOf(in.readFloat());
      case 0x19: return String.valueOf(in.readDouble());
      case 0x37: return new String(in.readNBytes(in.readUnsignedShort()), ISO_8859_1);
      case 0x32: case 0x3C: return new String(in.readNBytes(in.readInt()), ISO_8859_1);
      case 0x6E: return "(" + String.join(",", values(in, in.readInt())) + ")";
      case 0x78: return "{" + String.join(",", values(in, in.readLong())) + "}";
      case 0x64:
        Map<String, String> entries = new TreeMap<>();
        for (int left = in.readInt(); left > 0; left--) entries.put(value(in), value(in));
        StringJoiner map = new StringJoiner(",", "[", "]");
        entries.forEach((key, value) -> map.add(key + "#" + value));
        return map.toString();
      default: throw new IOException("unknown tag " + tag);
    }
  }

  /** Writes a part's rows, and returns their keys. */
  private static List<byte[]> readPart(File part, Writer out) throws IOException {
    List<byte[]> keys = new ArrayList<>();
    try (FSDataInputStream in = open(part);
        TFile.Reader reader = new TFile.Reader(in, part.length(), CONF);
        TFile.Reader.Scanner scanner = reader.createScanner()) {
      for (; !scanner.atEnd(); scanner.advance()) {
        keys.add(key(scanner));
        DataInputStream row = scanner.entry().getValueStream();
        check(row.read() == 0x6E, part, "a value is not a tuple");
        out.write(String.join("\t", values(row, row.readInt())) + "\n");
        check(row.read() == -1, part, "bytes follow a tuple");
      }
      check(reader.getEntryCount() == keys.size(), part, "the record count is wrong");
      for (int at = 1; reader.isSorted() && at < keys.size(); at++) {
        int order = Arrays.compareUnsigned(keys.get(at - 1), keys.get(at));
        check(order <= 0, part, "keys fall");
        if (order < 0 && at % 41 == 0) {
          check(scanner.seekTo(keys.get(at)) && scanner.getRecordNum() == at, part, "a seek goes astray");
        }
      }
    }
    return keys;
  }

  /** Notes the number of each part's first row in {@code firstRows}. */
  private static void readGroup(File group, Writer out, Map<File, Long> firstRows) throws IOException {
    File meta = new File(group, ".meta");
    try (FSDataInputStream in = open(meta);
        TFile.Reader reader = new TFile.Reader(in, meta.length(), CONF);
        DataInputStream index = reader.getMetaBlock("ColumnGroup.index")) {
      List<String> withRows = new ArrayList<>();
      for (File part : group.listFiles((directory, name) -> !name.startsWith("."))) {
        if (!readPart(part, Writer.nullWriter()).isEmpty()) withRows.add(part.getName());
      }
      String[] names = withRows.toArray(new String[0]);
      Arrays.sort(names);
      check(Utils.readVInt(index) == names.length, meta, "the part count is wrong");
      List<byte[]> keys = new ArrayList<>();
      long bytes = 0;
      for (String name : names) {
        File part = new File(group, name);
        List<byte[]> own = readPart(part, out);
        check(Utils.readString(index).equals(name) && Utils.readVLong(index) == own.size(), meta, name + " is wrong");
        check(Arrays.equals(blob(index), own.get(0)), meta, "a first key is wrong");
        check(Arrays.equals(blob(index), own.get(own.size() - 1)), meta, "a last key is wrong");
        firstRows.put(part, (long) keys.size());
        keys.addAll(own);
        bytes += part.length();
      }
      check(Utils.readVLong(index) == bytes && Utils.readVLong(index) == keys.size(), meta, "the totals are wrong");
      for (int at : keys.isEmpty() ? new int[0] : new int[] {0, keys.size() - 1}) {
        check(Arrays.equals(index.readNBytes(index.readInt()), keys.get(at)), meta, "the table's key range is wrong");
      }
      check(index.read() == -1 && reader.getEntryCount() == 0, meta, "it holds more than the index");
    }
  }

  public static void main(String[] args) throws IOException {
    FILES.initialize(java.net.URI.create("file:///"), CONF);
    Map<File, Long> firstRows = new HashMap<>();
    for (File group : new File(args[0]).listFiles(File::isDirectory)) {
      try (Writer out = Files.newBufferedWriter(new File(args[1], group.getName()).toPath(), ISO_8859_1)) {
        readGroup(group, out, firstRows);
      }
    }
    for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
      String[] range = line.split("\t");
      File part = new File(range[0]);
      try (FSDataInputStream in = open(part); TFile.Reader reader = new TFile.Reader(in, part.length(), CONF)) {
        long offset = Long.parseLong(range[1]), first = reader.getRecordNumNear(offset);
        long end = reader.getRecordNumNear(offset + Long.parseLong(range[2]));
        // The one part of an empty table is not in the index.
        long firstRow = reader.getEntryCount() == 0 ? 0 : firstRows.get(part);
        System.out.println((firstRow + first) + "\t" + (end - first));
      }
    }
  }
}
