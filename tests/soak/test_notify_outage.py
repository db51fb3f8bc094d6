"""`notify` beside a broker that goes away."""

from support import Background, Record, create_topic, send
from trial import Trial
from webhook import Receiver

from flink_isca.alerts import AlertRecord


def test_notify_rides_out_the_brokers_outages_even_in_the_middle_of_a_post(tmp_path):
    def publish(id):
        alert = AlertRecord(id=id, type="anomaly", time=None, text="")
        send(alerts, [Record(alert.to_json().encode())])

    with Trial(tmp_path) as trial, Receiver() as hook:
        create_topic(alerts := trial.start().output.beside("alerts"), 1)
        with Background("notify", trial.output, "--webhook", hook.url) as notify:
            hook.may_answer.clear()
            publish("a")
            notify.wait_for(lambda: hook.posts)
            trial._broker.close()
            hook.may_answer.set()
            notify.wait_for(lambda: "Cannot save the place" in notify.output)
            trial.restart_broker(down=70)
            publish("b")
            notify.wait_for(lambda: len(hook.posts) == 2)
            assert notify.stop() == 0
        with Background("notify", trial.output, "--webhook", hook.url) as notify:
            publish("c")
            notify.wait_for(lambda: len(hook.posts) == 3)
    assert [post["id"] for post in hook.posts] == ["a", "b", "c"]
