CREATE TABLE asr_jobs (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, status TEXT NOT NULL, task TEXT NOT NULL,
        model TEXT NOT NULL, filename TEXT NOT NULL, is_long BOOLEAN NOT NULL,
        created_at DOUBLE PRECISION NOT NULL, duration DOUBLE PRECISION, metadata JSON,
        webhook_url TEXT, idempotency_key TEXT, fingerprint TEXT, replica TEXT, attempt TEXT,
        fruitless_starts INTEGER NOT NULL, processed_seconds DOUBLE PRECISION NOT NULL,
        started_at DOUBLE PRECISION, finished_at DOUBLE PRECISION, expires_at DOUBLE PRECISION,
        revision INTEGER NOT NULL, correction TEXT, warnings JSON, error JSON
    );
INSERT INTO "asr_jobs" VALUES('job_0663c8acefc792c96220eec94309d90e0a4430189512e0','ana','completed','transcribe','openai/whisper-tiny','upload',0,1.79856340626834249494e+09,7.653,'{"case": "corrected"}',NULL,'a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e','938d3a256ec68e1feb295640aeb5dbed1cab77a339c42b06947b7006740fd809','3d05d513b55ad96f','6831879c02876189',1,7.653,1.79856340721523833272e+09,1.79856340868648505214e+09,1.79916820872832584378e+09,1,'8bd6bed050472f21','[]','null');
INSERT INTO "asr_jobs" VALUES('job_0663c8ad157a97c1c7d17bdf580bda6de31f6efb315038','ana','failed','transcribe','openai/whisper-tiny','upload',0,1798563408.73899,NULL,'{"case": "failed"}',NULL,NULL,NULL,'3d05d513b55ad96f','332b03d252eeea75',1,0.0,1.79856340875670242312e+09,1.79856340875956797597e+09,1.79916820875956797601e+09,0,NULL,'[]','{"message": "The file is not audio or video in any format that FFmpeg reads, or its header is damaged. Send a recording such as WAV, MP3 or M4A; raw PCM needs a WAV header.", "code": "invalid_audio", "param": null}');
INSERT INTO "asr_jobs" VALUES('job_0663c8ad1695fe69b4e73800423db8a1944f5bbef0fb2e','unnamed:2b5cde0108a957d90d131d664db092b0b604ee9741ef89e937ebc526be94cc57','completed','transcribe','openai/whisper-tiny','upload',0,1.7985634088115472793e+09,7.653,'{"case": "unsent event"}','http://127.0.0.1:9/hook',NULL,NULL,'3d05d513b55ad96f','a4a9274c847bf937',1,7.653,1.79856340882851171492e+09,1.79856340995024824138e+09,1.79916820995024824146e+09,0,NULL,'[]','null');
INSERT INTO "asr_jobs" VALUES('job_0663c8ad578bc5f62663b654bf687c258037e63bbb92a3','ana','queued','transcribe','openai/whisper-tiny','upload',0,1.79856341306876444819e+09,7.659063,'{"case": "unfinished"}',NULL,NULL,NULL,'3d05d513b55ad96f',NULL,0,0.0,NULL,NULL,NULL,0,NULL,'[]','null');
CREATE TABLE asr_replicas (id TEXT PRIMARY KEY, beats BIGINT NOT NULL);
INSERT INTO "asr_replicas" VALUES('3d05d513b55ad96f',4);
CREATE TABLE asr_schema (version INTEGER, name TEXT);
INSERT INTO "asr_schema" VALUES(1,'63703b06b3fbc21e');
CREATE INDEX asr_jobs_by_owner ON asr_jobs (owner, id);
CREATE INDEX asr_jobs_by_owner_and_status ON asr_jobs (owner, status, id);
CREATE INDEX asr_jobs_by_status ON asr_jobs (status, created_at);
CREATE INDEX asr_jobs_by_expiry ON asr_jobs (expires_at);
CREATE UNIQUE INDEX asr_jobs_by_key ON asr_jobs (idempotency_key, owner);
CREATE TABLE workflow_status (workflow_uuid TEXT PRIMARY KEY, status TEXT, queue_name TEXT);
INSERT INTO workflow_status VALUES('job_0663c8ad1695fe69b4e73800423db8a1944f5bbef0fb2e-1', 'SUCCESS', 'webhooks');
INSERT INTO workflow_status VALUES('job_0663c8ad1695fe69b4e73800423db8a1944f5bbef0fb2e-2', 'DELAYED', 'webhooks');
INSERT INTO workflow_status VALUES('23f0d336-6689-457a-8280-37e3ae1e8e34', 'ENQUEUED', 'short');
