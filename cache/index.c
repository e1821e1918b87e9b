#include "cache/index.h"

#include <limits.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/strings.h"

static const char SCHEMA[] =
    "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;"
    "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, request TEXT, kind TEXT, name TEXT, target TEXT,"
    "  bytes INTEGER, seconds REAL, created REAL, used REAL, hits INTEGER DEFAULT 0) WITHOUT ROWID;"
    "CREATE INDEX IF NOT EXISTS by_request ON entries (request, used);"
    "CREATE INDEX IF NOT EXISTS by_use ON entries (used);"
    "CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, key TEXT, request TEXT, kind TEXT, name TEXT,"
    "  target TEXT, seconds REAL, created REAL, remark TEXT);"
    "CREATE TRIGGER IF NOT EXISTS logged AFTER INSERT ON events BEGIN"
    "  DELETE FROM events WHERE id <= new.id - 2000; END;"
    "CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT);"
    "CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value NUMERIC DEFAULT 0);"
    "INSERT OR IGNORE INTO counters (name) VALUES ('hits'), ('misses'), ('compiles'), ('evictions'),"
    "  ('seconds_saved'), ('entries'), ('bytes'), ('remote_hits'), ('remote_misses'), ('remote_rejections'),"
    "  ('remote_errors'), ('remote_uploads');"
    "CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON entries BEGIN UPDATE counters"
    "  SET value = value + iif(name = 'bytes', new.bytes, 1) WHERE name IN ('bytes', 'entries'); END;"
    "CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON entries BEGIN UPDATE counters"
    "  SET value = value - iif(name = 'bytes', old.bytes, 1) WHERE name IN ('bytes', 'entries'); END;"
    "CREATE TABLE IF NOT EXISTS store_uses (key TEXT, store TEXT, PRIMARY KEY (key, store)) WITHOUT ROWID;"
    "CREATE TRIGGER IF NOT EXISTS forgotten AFTER DELETE ON entries BEGIN"
    "  DELETE FROM store_uses WHERE key = old.key; END;"
    "COMMIT";

struct Index {
    sqlite3 *db;
    char path[PATH_MAX];
    bool tried, in_memory, faulty, needs_refill;
    double restarted;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[32];
};

static void disconnect(Index *index) {
    for (size_t i = 0; i < COUNT(index->statements); i++) sqlite3_finalize(index->statements[i].prepared);
    memset(index->statements, 0, sizeof index->statements);
    sqlite3_close(index->db);
    index->db = NULL;
}

static int connect_to(Index *index, const char *path) {
    disconnect(index);
    int status = sqlite3_open_v2(path, &index->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, NULL);
    if (status != SQLITE_OK) return status;
    sqlite3_busy_timeout(index->db, 2000);
    return sqlite3_exec(index->db, SCHEMA, NULL, NULL, NULL);
}

// A lock that another process holds, or a shortage, says nothing against the file.
static bool is_passing(int status) {
    return status == SQLITE_BUSY || status == SQLITE_LOCKED || status == SQLITE_NOMEM || status == SQLITE_FULL ||
           status == SQLITE_IOERR || status == SQLITE_CANTOPEN || status == SQLITE_READONLY;
}

bool index_remove_files(const char *path) {
    static const char *const suffixes[] = {"-wal", "-shm"};
    char companion[PATH_MAX];
    bool is_removed = unlink(path) == 0;
    for (size_t i = 0; i < COUNT(suffixes); i++)
        if (format_path(companion, "%s%s", path, suffixes[i])) unlink(companion);
    return is_removed;
}

static void start(Index *index, bool afresh) {
    disconnect(index);
    afresh |= !is_file(index->path);
    int status = afresh ? SQLITE_NOTADB : connect_to(index, index->path);
    if (status != SQLITE_OK && !is_passing(status)) {
        disconnect(index);
        index_remove_files(index->path);
        afresh = true;
        status = connect_to(index, index->path);
    }
    index->needs_refill |= afresh || status != SQLITE_OK || index->in_memory;
    index->in_memory = status != SQLITE_OK;
    if (index->in_memory) connect_to(index, ":memory:");
    index->tried = true;
    index->faulty = false;
    index->restarted = monotonic_seconds();
}

Index *index_open(const char *path) {
    Index *index = calloc(1, sizeof *index);
    if (index) format_path(index->path, "%s", path);
    return index;
}

void index_close(Index *index) {
    if (index) disconnect(index);
    free(index);
}

static bool file_was_replaced(const Index *index) {
    int has_moved = 0;
    return sqlite3_file_control(index->db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved) != SQLITE_OK || has_moved;
}

bool index_needs_refill(Index *index) {
    enum { RETRY_SECONDS = 600 };
    if (!index->tried || index->faulty ||
        (index->in_memory ? monotonic_seconds() - index->restarted > RETRY_SECONDS : file_was_replaced(index)))
        start(index, index->faulty && !index->in_memory);
    bool needed = index->needs_refill;
    index->needs_refill = false;
    return needed;
}

static void heed(Index *index, int status) {
    index->faulty |= status != SQLITE_OK && status != SQLITE_DONE && (index->in_memory || !is_passing(status));
}

// Statements are kept by the address of their text.
static sqlite3_stmt *prepared(Index *index, const char *sql) {
    if (!index->tried && is_file(index->path)) start(index, false);
    if (!index->db) return NULL;
    size_t i = 0;
    while (index->statements[i].sql && index->statements[i].sql != sql) i++;
    if (!index->statements[i].sql) {
        int status = sqlite3_prepare_v2(index->db, sql, -1, &index->statements[i].prepared, NULL);
        heed(index, status);
        if (status == SQLITE_OK) index->statements[i].sql = sql;
    }
    return index->statements[i].prepared;
}

static json_t *current_row(sqlite3_stmt *statement) {
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = sqlite3_column_type(statement, i);
        json_t *value = type == SQLITE_INTEGER ? json_integer(sqlite3_column_int64(statement, i))
                        : type == SQLITE_FLOAT ? json_real(sqlite3_column_double(statement, i))
                                               : json_string((const char *)sqlite3_column_text(statement, i));
        json_object_set_new(row, sqlite3_column_name(statement, i), value);
    }
    return row;
}

// `types` has a letter for each bound value: s for a string, d for a double.
static json_t *query(Index *index, const char *sql, const char *types, ...) {
    sqlite3_stmt *statement = prepared(index, sql);
    if (!statement) return NULL;
    va_list values;
    va_start(values, types);
    for (int i = 0; types[i]; i++) {
        if (types[i] == 's')
            sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
        else
            sqlite3_bind_double(statement, i + 1, va_arg(values, double));
    }
    va_end(values);
    json_t *rows = json_array();
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) json_array_append_new(rows, current_row(statement));
    heed(index, status);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return rows;
}

void index_check(Index *index) {
    json_t *rows = query(index, "PRAGMA integrity_check(1)", "");
    index->faulty |= !equal(get_string_or(json_array_get(rows, 0), "integrity_check", "ok"), "ok");
    json_decref(rows);
}

void index_add(Index *index, const BlobName *name, const json_t *meta, long long bytes, double used) {
    index_remove(index, name->key.hex);
    json_decref(query(index,
                      "INSERT OR IGNORE INTO entries (key, request, kind, name, target, bytes, seconds, created, used)"
                      " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                      "sssssdddd", name->key.hex, name->request.hex, get_string_or(meta, "kind", ""),
                      get_string_or(meta, "name", ""), get_string_or(meta, "target", ""), (double)bytes,
                      get_number(meta, "seconds"), get_number(meta, "created"), used));
}

void index_log(Index *index, const BlobName *name, const json_t *meta, const char *remark) {
    json_decref(query(index, "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", "sssssdds", name->key.hex,
                      name->request.hex, get_string(meta, "kind"), get_string(meta, "name"), get_string(meta, "target"),
                      get_number(meta, "seconds"), get_number(meta, "created"), remark));
}

void index_remove(Index *index, const char *key) {
    json_decref(query(index, "DELETE FROM entries WHERE key = ?", "s", key));
}

bool index_touch(Index *index, const char *key, double when, long long hits) {
    json_decref(query(index, "UPDATE entries SET used = max(used, ?), hits = hits + ? WHERE key = ?", "dds", when,
                      (double)hits, key));
    return index->db && sqlite3_changes(index->db) > 0;
}

void index_add_store_use(Index *index, const char *key, const char *store) {
    json_decref(
        query(index, "INSERT OR IGNORE INTO store_uses SELECT key, ? FROM entries WHERE key = ?", "ss", store, key));
}

void index_count(Index *index, const char *counter, double amount) {
    json_decref(query(index, "UPDATE counters SET value = value + ? WHERE name = ?", "ds", amount, counter));
}

void index_forget_history(Index *index) {
    json_decref(query(index, "UPDATE counters SET value = 0 WHERE name NOT IN ('entries', 'bytes')", ""));
    json_decref(query(index, "DELETE FROM events", ""));
}

void index_set_note(Index *index, const char *name, const char *value) {
    json_decref(query(index, "REPLACE INTO notes VALUES (?, ?)", "ss", name, value));
    // Each can be worked out again, and a harness's ever new sources would leave notes without end.
    json_decref(query(index, "DELETE FROM notes WHERE rowid <= last_insert_rowid() - 10000", ""));
}

void index_begin(Index *index) { json_decref(query(index, "BEGIN IMMEDIATE", "")); }

void index_commit(Index *index) {
    if (!index->db || sqlite3_get_autocommit(index->db)) return;
    json_decref(query(index, "COMMIT", ""));
    if (!sqlite3_get_autocommit(index->db)) sqlite3_exec(index->db, "ROLLBACK", NULL, NULL, NULL);
}

json_t *index_variants(Index *index, const Key *request) {
    return query(index, "SELECT key, request FROM entries WHERE request = ? ORDER BY used DESC", "s", request->hex);
}

json_t *index_entries(Index *index, const IndexFilter *filter) {
    return query(index,
                 "SELECT * FROM entries WHERE key >= ?1 AND key < ?1 || 'g' AND kind = ifnull(?2, kind)"
                 " AND target = ifnull(?3, target) AND instr(name, ifnull(?4, name))"
                 " AND (?7 ISNULL OR key IN (SELECT key FROM store_uses WHERE store = ?7))"
                 " ORDER BY CASE ?5 WHEN 'name' THEN name END, CASE ?5 WHEN 'created' THEN created WHEN 'size' THEN"
                 " bytes WHEN 'seconds' THEN seconds WHEN 'hits' THEN hits END DESC, used DESC LIMIT ?6",
                 "sssssds", filter->key_start ? filter->key_start : "", filter->kind, filter->target, filter->name_part,
                 filter->order, filter->limit ? (double)filter->limit : -1.0, filter->store);
}

json_t *index_shard(Index *index, const char *request_start) {
    return query(index, "SELECT key FROM entries WHERE request >= ?1 AND request < ?1 || 'g'", "s", request_start);
}

json_t *index_shards(Index *index) {
    return query(index, "SELECT DISTINCT substr(request, 1, 2) AS shard FROM entries", "");
}

json_t *index_oldest(Index *index, int count) {
    return query(index, "SELECT key, request, bytes, used FROM entries ORDER BY used LIMIT ?", "d", (double)count);
}

json_t *index_makings(Index *index, int count) {
    return query(index, "SELECT * FROM events WHERE kind NOT NULL ORDER BY id DESC LIMIT ?", "d", (double)count);
}

json_t *index_loss_before(Index *index, const json_t *making) {
    return query(index, "SELECT remark FROM events WHERE key = ? AND id < ? ORDER BY id DESC LIMIT 1", "sd",
                 get_string(making, "key"), get_number(making, "id"));
}

json_t *index_neighbours(Index *index, const json_t *making) {
    return query(index,
                 "SELECT key, request FROM entries WHERE key != ?1 AND created < ?2 AND (request = ?3 OR kind = ?4 AND"
                 " name = ?5) ORDER BY request = ?3 DESC, max(created, iif(used < ?2, used, 0)) DESC LIMIT 32",
                 "sdsss", get_string(making, "key"), get_number(making, "created"), get_string(making, "request"),
                 get_string(making, "kind"), get_string(making, "name"));
}

json_t *index_totals(Index *index) {
    json_t *rows = query(index, "SELECT name, value FROM counters", ""), *totals = rows ? json_object() : NULL, *row;
    for (size_t i = 0; (row = json_array_get(rows, i)); i++)
        json_object_set(totals, get_string(row, "name"), json_object_get(row, "value"));
    json_decref(rows);
    return totals;
}

json_t *index_note(Index *index, const char *name) {
    return query(index, "SELECT value FROM notes WHERE name = ?", "s", name);
}
