CREATE TABLE asr_jobs (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, status TEXT NOT NULL, task TEXT NOT NULL,
        model TEXT NOT NULL, filename TEXT NOT NULL, is_long BOOLEAN NOT NULL,
        created_at DOUBLE PRECISION NOT NULL, duration DOUBLE PRECISION, metadata JSON,
        webhook_url TEXT, idempotency_key TEXT, fingerprint TEXT, replica TEXT, attempt TEXT,
        fruitless_starts INTEGER NOT NULL, processed_seconds DOUBLE PRECISION NOT NULL,
        started_at DOUBLE PRECISION, finished_at DOUBLE PRECISION, expires_at DOUBLE PRECISION,
        revision INTEGER NOT NULL, correction TEXT, warnings JSON, error JSON
    );
INSERT INTO "asr_jobs" VALUES('job_066397e3640723601c72564b69e24245b8c8219e7b604d','','completed','transcribe','openai/whisper-base','a.wav',0,1.79835386645896387102e+09,0.778,'{"case": 17}',NULL,NULL,NULL,'575a3361299edb39','8268bba43e13b7bb',1,0.778,1.79835386743812584878e+09,1.79835386773065137862e+09,1.79895866804231596e+09,1,'d804100ac9a6c5c4','[]','null');
CREATE TABLE asr_replicas (id TEXT PRIMARY KEY, beats BIGINT NOT NULL);
INSERT INTO "asr_replicas" VALUES('575a3361299edb39',1);
CREATE TABLE asr_schema (version INTEGER, name TEXT);
INSERT INTO "asr_schema" VALUES(1,'8cd65b554431ce08');
CREATE INDEX asr_jobs_by_owner ON asr_jobs (owner, id);
CREATE INDEX asr_jobs_by_owner_and_status ON asr_jobs (owner, status, id);
CREATE INDEX asr_jobs_by_status ON asr_jobs (status, created_at);
CREATE INDEX asr_jobs_by_expiry ON asr_jobs (expires_at);
CREATE UNIQUE INDEX asr_jobs_by_key ON asr_jobs (idempotency_key, owner);
