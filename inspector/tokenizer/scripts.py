"""What text costs in each writing system: tokens per character, on one short passage in each."""

from typing import NamedTuple

from inspector.engines import Engine

PASSAGES = {
    "Latin (English)": "The train leaves at seven in the morning. We will buy bread at the market and walk to the "
    "station together. If it rains, take an umbrella.",
    "Latin (Vietnamese)": "Tàu khởi hành lúc bảy giờ sáng. Chúng ta sẽ mua bánh mì ở chợ và cùng nhau đi bộ đến nhà "
    "ga. Nếu trời mưa, hãy mang theo ô.",
    "Cyrillic": "Поезд отправляется в семь утра. Мы купим хлеб на рынке и вместе пойдём на вокзал. Если пойдёт дождь, "
    "возьми зонт.",
    "Greek": "Το τρένο φεύγει στις επτά το πρωί. Θα αγοράσουμε ψωμί στην αγορά και θα περπατήσουμε μαζί ως τον "
    "σταθμό. Αν βρέξει, πάρε μια ομπρέλα.",
    "Arabic": "يغادر القطار في السابعة صباحا. سنشتري الخبز من السوق ونمشي معا إلى المحطة. إذا أمطرت فخذ مظلة.",
    "Hebrew": "הרכבת יוצאת בשבע בבוקר. נקנה לחם בשוק ונלך יחד לתחנה. אם ירד גשם, קח מטרייה.",
    "Devanagari": "ट्रेन सुबह सात बजे निकलती है। हम बाज़ार से रोटी खरीदेंगे और साथ में स्टेशन तक पैदल जाएँगे। "
    "अगर बारिश हो तो छाता ले लेना।",
    "Thai": "รถไฟออกเวลาเจ็ดโมงเช้า เราจะซื้อขนมปังที่ตลาดแล้วเดินไปสถานีด้วยกัน ถ้าฝนตกให้เอาร่มไปด้วย",
    "Chinese": "火车早上七点出发。我们先在市场买面包，然后一起走到车站。如果下雨，就带上雨伞。",
    "Japanese": "電車は朝七時に出発します。市場でパンを買って、一緒に駅まで歩きましょう。"
    "雨が降ったら、傘を持ってきてください。",
    "Hangul": "기차는 아침 일곱 시에 출발합니다. 시장에서 빵을 사고 함께 역까지 걸어갑시다. "
    "비가 오면 우산을 가져오세요.",
    "Code": "def total(items):\n    result = 0\n    for item in items:\n"
    "        result += item.price\n    return result\n",
}


class Cost(NamedTuple):
    script: str
    tokens: int
    characters: int
    unknown: int
    """Unknown tokens make a script look cheap: one can swallow a whole sentence."""

    @property
    def per_character(self) -> float:
        return self.tokens / self.characters


def costs(engine: Engine) -> list[Cost]:
    encoded = {script: engine.codec.encode(text).ids for script, text in PASSAGES.items()}
    return [
        Cost(script, len(ids), len(PASSAGES[script]), sum(map(engine.is_unknown, ids)))
        for script, ids in encoded.items()
    ]
